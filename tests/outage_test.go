package tests

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	entsql "entgo.io/ent/dialect/sql"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/entshard/entshard/ent/merchant"
	"github.com/entshard/entshard/ent/order"
	"github.com/entshard/entshard/repo"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/operator"
	"github.com/entshard/entshard/tests/lists"
	"github.com/entshard/entshard/tests/testdb"
)

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 30*time.Second, 20*time.Millisecond)
}

// endless would run for hours and send nothing. SLEEP would notice a closed connection by itself.
func endless(s *entsql.Selector) {
	s.Where(entsql.ExprP("BENCHMARK(200000000, SHA2(" + s.C(order.FieldAmount) + ", 256)) = 0"))
}

func endlessStatements(t *testing.T, db *sql.DB, database string) int {
	return column[int](t, db, "SELECT COUNT(*) FROM information_schema.processlist WHERE db = "+database+" AND info LIKE '%BENCHMARK(%' AND id <> CONNECTION_ID()")[0]
}

func TestC4ACancelledPageEndsOnTheServer(t *testing.T) {
	t.Parallel()
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		cfg := s.Config(t, 2, 2)
		r := testdb.Open(t, repo.Open, cfg)
		seedOrders(t, r, 2000)
		db := testdb.Connect(t, cfg.Nodes[1])
		running := func() int { return endlessStatements(t, db, "DATABASE()") }
		ctx, cancel := context.WithCancel(t.Context())
		var page errgroup.Group
		page.Go(func() error {
			_, err := r.Order.Where(endless).AdminPage(ctx, 1500, 20)
			return err
		})
		eventually(t, func() bool { return running() == 1 })
		cancel()
		require.ErrorIs(t, page.Wait(), context.Canceled)
		eventually(t, func() bool { return running() == 0 })
		require.Equal(t, 2000, must(r.Order.Count(t.Context())))
	}, testdb.MySQL, testdb.MariaDB)
}

func TestACancelledWriteDoesNotLandOnceItsLockIsFree(t *testing.T) {
	t.Parallel()
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		cfg := s.Config(t, 1, 1)
		r, db := testdb.Open(t, repo.Open, cfg), testdb.Connect(t, cfg.Nodes[0])
		o := seedOrders(t, r, 1)[0]
		holder := must(db.BeginTx(t.Context(), nil))
		must(holder.ExecContext(t.Context(), "UPDATE orders_0000 SET quantity = 2"))
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		err := r.Order.Update(o.ID).AddAmount(5).Exec(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded, "a slow statement on a live server is left to its context")
		require.ErrorIs(t, err, shardkit.ErrMayBeStored)
		eventually(t, func() bool {
			return column[int](t, db, "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'UPDATE%'")[0] == 0
		})
		require.NoError(t, holder.Commit())
		require.Equal(t, o.Amount, must(r.Order.Get(t.Context(), o.ID)).Amount)
	}, testdb.MySQL)
}

func TestAHungCatalogNodeFailsOnlyItsCalls(t *testing.T) {
	t.Parallel()
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		ctx, cfg := t.Context(), s.Config(t, 2, 4)
		home := testdb.Interpose(t, &cfg.Nodes[0])
		r := testdb.Open(t, repo.Open, cfg)
		lost, spared := userOn(t, r, "db0"), userOn(t, r, "db1")

		thaw := home.Freeze()
		defer thaw()
		require.NoError(t, r.Order.Create(spared).SetAmount(1).Exec(ctx), "the first create, with a lease from before")
		_, err := r.Order.ListByUser(ctx, lost, "", 20)
		requireNodeError(t, "db0", err)
		require.ErrorIs(t, err, shardkit.ErrUnavailable)
		err = r.Order.Create(lost).SetAmount(1).Exec(ctx)
		require.ErrorContains(t, err, "does not answer")
		require.True(t, shardkit.SafeToRetry(err), "nothing is sent to a node that is known to hang")

		thaw()
		eventually(t, func() bool { return r.Order.Create(lost).SetAmount(1).Exec(ctx) == nil })
		require.Equal(t, 2, must(r.Order.Count(ctx)))
	}, testdb.MySQL)
}

func TestErrorsSayWhetherAWriteMayBeStored(t *testing.T) {
	t.Parallel()
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		ctx, cfg := t.Context(), s.Config(t, 2, 4)
		second := testdb.Interpose(t, &cfg.Nodes[1])
		r := testdb.Open(t, repo.Open, cfg)
		first, user := userOn(t, r, "db0"), userOn(t, r, "db1")
		id := must(r.Order.Create(user).SetAmount(1).Save(ctx)).ID
		seedOrders(t, r, 50)
		create := func(r *repo.OrderRepo) error { return r.Create(user).SetAmount(1).Exec(ctx) }
		inTx := func() error { return r.Order.Tx(ctx, user, func(tx *repo.Tx) error { return create(tx.Order) }) }
		bulk := func() error {
			_, err := r.Order.CreateBulk(ctx, r.Order.Create(first).SetAmount(1), r.Order.Create(user).SetAmount(1))
			return err
		}
		for _, c := range []struct {
			name, lostAt string
			call         func() error
			mayBeStored  bool
		}{
			{"a read", "`note`", func() error { _, err := r.Order.Get(ctx, id); return err }, false},
			{"a create", "INSERT INTO `orders", func() error { return create(r.Order) }, true},
			{"an update", "UPDATE `orders", func() error { return r.Order.Update(id).AddAmount(1).Exec(ctx) }, true},
			{"an update, before its commit", "UPDATE `orders", func() error { _, err := r.Order.Update(id).AddAmount(1).Save(ctx); return err }, false},
			{"an update, at its commit", "COMMIT", func() error { _, err := r.Order.Update(id).AddAmount(1).Save(ctx); return err }, true},
			{"a transaction, before its commit", "INSERT INTO `orders", inTx, false},
			{"a transaction, at its commit", "COMMIT", inTx, true},
			{"a bulk, before its commits", "INSERT INTO `orders", bulk, false},
			{"a bulk, at a commit", "COMMIT", bulk, true},
			{"a broadcast write, at a copy's commit", "COMMIT", func() error { return r.Region.Create().SetName("north").Exec(ctx) }, true},
			{"a write to many rows, after a batch", "orders_0003", func() error {
				_, err := r.Order.UpdateMany().AllShards().AddAmount(1).Exec(ctx)
				return err
			}, true},
			{"a delete", "DELETE FROM `orders", func() error { return r.Order.Delete(ctx, id) }, false},
		} {
			second.Break(&testdb.Fault{Text: c.lostAt, Delivered: true})
			err := c.call()
			second.Break(nil)
			requireNodeError(t, "db1", err)
			require.ErrorIs(t, err, shardkit.ErrUnavailable, c.name)
			require.Equal(t, c.mayBeStored, errors.Is(err, shardkit.ErrMayBeStored), "%s: %v", c.name, err)
			require.Equal(t, !c.mayBeStored, shardkit.SafeToRetry(err), c.name)
		}
		require.False(t, shardkit.SafeToRetry(r.Order.Create(user).WithID(id).SetAmount(1).Exec(ctx)), "a duplicate stays one")
	}, testdb.MySQL)
}

func TestAProcessStartsWhileANodeIsDown(t *testing.T) {
	t.Parallel()
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		ctx, cfg := t.Context(), s.Config(t, 3, 3)
		cfg.Types = typeConfigs{"Merchant": {Group: "small"}}
		cfg.Nodes[2].Group = "small"
		before := testdb.Open(t, repo.Open, cfg)
		seedOrders(t, before, 100)
		spared, lost := userOn(t, before, "db0"), userOn(t, before, "db1")
		openDuringOutage := func(cfg shardkit.Config, node int) (*repo.Repo, *testdb.Proxy, error) {
			proxy := testdb.Interpose(t, &cfg.Nodes[node])
			proxy.Break(&testdb.Fault{})
			if node != 0 {
				status := must(operate(t, cfg, nil).Status(ctx, operator.StatusOptions{}))
				require.Contains(t, status.Unavailable, cfg.Nodes[node].Name)
			}
			r, err := repo.Open(ctx, cfg)
			if err == nil {
				t.Cleanup(func() { _ = r.Close() })
			}
			return r, proxy, err
		}
		same := func(*shardkit.Config) {}

		_, _, err := openDuringOutage(edited(cfg, same), 0)
		requireNodeError(t, "db0", err)

		r, proxy, err := openDuringOutage(edited(cfg, same), 1)
		require.NoError(t, err)
		require.NoError(t, r.Order.Create(spared).SetAmount(1).Exec(ctx))
		requireNodeError(t, "db1", r.Order.Create(lost).SetAmount(1).Exec(ctx))
		require.ErrorIs(t, r.Migrate(ctx), shardkit.ErrUnavailable)
		proxy.Break(nil)
		require.Equal(t, 101, must(r.Order.Count(ctx)))

		r, proxy, err = openDuringOutage(edited(cfg, same), 2)
		require.NoError(t, err)
		require.Equal(t, 101, must(r.Order.Count(ctx)))
		requireNodeError(t, "db2", r.Merchant.Create().SetName("m").Exec(ctx))
		proxy.Break(nil)
		require.NoError(t, r.Merchant.Create().SetName("m").Exec(ctx))

		// What comes back has the same tables, but is another cluster's.
		other := s.Config(t, 2, 3)
		testdb.Open(t, repo.Open, other)
		r, proxy, err = openDuringOutage(edited(cfg, func(c *shardkit.Config) { c.Nodes[1].DSN = other.Nodes[1].DSN }), 1)
		require.NoError(t, err)
		proxy.Break(nil)
		_, err = r.Order.ListByUser(ctx, lost, "", 5)
		require.ErrorIs(t, err, shardkit.ErrInvalidConfig)
	}, testdb.MySQL)
}

func TestANodeThatComesBackAsAnotherIsRefused(t *testing.T) {
	t.Parallel()
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		cfg := s.Config(t, 2, 2)
		db, proxy := testdb.Connect(t, cfg.Nodes[1]), testdb.Interpose(t, &cfg.Nodes[1])
		r := testdb.Open(t, repo.Open, cfg)
		create := func() error { return r.Order.Create(userOn(t, r, "db1")).SetAmount(1).Exec(t.Context()) }
		proxy.Break(&testdb.Fault{})
		run(t, db, "UPDATE entshard_node SET cluster = 'another'")
		for range 32 {
			require.Error(t, create(), "this uses up the old connections")
		}
		proxy.Break(nil)
		require.ErrorIs(t, create(), shardkit.ErrInvalidConfig)
	}, testdb.MySQL)
}

func TestAServerThatIsSlowToConnectDoesNotHang(t *testing.T) {
	t.Parallel()
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		cfg := s.Config(t, 2, 2)
		proxy := testdb.Interpose(t, &cfg.Nodes[1])
		r := testdb.Open(t, repo.Open, cfg)
		o := must(r.Order.Create(userOn(t, r, "db1")).SetAmount(1).Save(t.Context()))
		proxy.Greeting.Store(4000)
		must(r.Order.Where(func(s *entsql.Selector) { s.Where(entsql.ExprP("SLEEP(8) = 0")) }).Get(t.Context(), o.ID))
	}, testdb.MySQL)
}

func TestACommitIsNotAwaitedLongAfterItsContext(t *testing.T) {
	t.Parallel()
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		cfg := s.Config(t, 1, 1)
		proxy := testdb.Interpose(t, &cfg.Nodes[0])
		r := testdb.Open(t, repo.Open, cfg)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		err := r.Order.Tx(ctx, 1, func(tx *repo.Tx) error {
			err := tx.Order.Create(1).SetAmount(1).Exec(ctx)
			time.AfterFunc(5*time.Second, proxy.Freeze())
			return err
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, err, shardkit.ErrMayBeStored)
	}, testdb.MySQL)
}

func TestADeadlineIsNoOutageAndHidesNoWrite(t *testing.T) {
	t.Parallel()
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		r := openShop(t, s, 1, 1)
		var denied []string
		for i := range 1000 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*time.Microsecond)
			err := r.Merchant.Create().SetName(fmt.Sprint(i)).Exec(ctx)
			cancel()
			if require.NotErrorIs(t, err, shardkit.ErrUnavailable); err != nil && !errors.Is(err, shardkit.ErrMayBeStored) {
				denied = append(denied, fmt.Sprint(i))
			}
		}
		require.NotEmpty(t, denied)
		require.Empty(t, lists.Collect(r.Merchant.Where(merchant.NameIn(denied...)).All(t.Context())))
	}, testdb.MySQL, testdb.SQLite)
}

func TestADeadlineCostsOnlyItsOwnCall(t *testing.T) {
	t.Parallel()
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		cfg := s.Config(t, 2, 4)
		cfg.Nodes[0].MaxConns, cfg.Nodes[1].MaxConns = 1, 1
		r := testdb.Open(t, repo.Open, cfg)
		want, cut, stored := orderIDs(seedOrders(t, r, 100)), 0, 0
		for i := range 300 {
			brief := func() context.Context {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(5*i)*time.Microsecond)
				t.Cleanup(cancel)
				return ctx
			}
			if page, err := r.Order.SeekPage(brief(), "", 20); err != nil {
				require.ErrorIs(t, err, context.DeadlineExceeded)
				cut++
			} else {
				require.Equal(t, want[:20], orderIDs(page.Items))
			}
			require.Equal(t, want[:20], orderIDs(must(r.Order.SeekPage(t.Context(), "", 20)).Items))

			// A transaction that goes on after a failed statement must not commit it.
			var inner error
			if r.Order.Tx(t.Context(), 77, func(tx *repo.Tx) error {
				inner = tx.Order.Create(77).SetAmount(1).SetCreatedAt(noon.AddDate(-1, 0, 0)).Exec(brief())
				return nil
			}) == nil && inner == nil {
				stored++
			}
		}
		require.Positive(t, cut)
		require.Equal(t, stored, must(r.Order.ByUser(77).Count(t.Context())))
	}, testdb.MySQL)
}

func TestAServerThatIsFullOrReadOnly(t *testing.T) {
	t.Parallel()
	server := testdb.StartMySQL(t, 1)[0]
	server.Exec("CREATE DATABASE shop", "CREATE USER app", "GRANT ALL ON shop.* TO app", "SET GLOBAL log_bin_trust_function_creators = ON")
	r := testdb.Open(t, repo.Open, shardkit.Config{Tables: 2, Nodes: []shardkit.NodeConfig{{Name: "db0", DSN: strings.Replace(server.DSN("shop"), "root", "app", 1)}}})
	seedOrders(t, r, 2000)

	ctx, cancel := context.WithCancel(t.Context())
	var page errgroup.Group
	page.Go(func() error {
		_, err := r.Order.Where(endless).Count(ctx)
		return err
	})
	eventually(t, func() bool { return endlessStatements(t, server.Admin, "'shop'") == 1 })
	server.Exec("SET GLOBAL max_connections = 1")
	cancel()
	require.ErrorIs(t, page.Wait(), context.Canceled)
	eventually(t, func() bool { return endlessStatements(t, server.Admin, "'shop'") == 0 })

	server.Exec("SET GLOBAL max_connections = 100", "SET GLOBAL read_only = ON")
	err := r.Order.Create(1).SetAmount(1).Exec(t.Context())
	require.ErrorIs(t, err, shardkit.ErrUnavailable)
	require.True(t, shardkit.SafeToRetry(err))
	require.Equal(t, 2000, must(r.Order.Count(t.Context())))
	server.Exec("SET GLOBAL read_only = OFF")
	require.NoError(t, r.Order.Create(1).SetAmount(1).Exec(t.Context()))
}

func TestAWriteThatOnlyWaitedForAConnectionIsNotInDoubt(t *testing.T) {
	t.Parallel()
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		cfg := s.Config(t, 1, 1)
		cfg.Nodes[0].MaxConns = 1
		r := testdb.Open(t, repo.Open, cfg)
		require.NoError(t, r.Order.Tx(t.Context(), 1, func(*repo.Tx) error {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			err := r.Order.Create(1).SetAmount(1).Exec(ctx)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.NotErrorIs(t, err, shardkit.ErrMayBeStored)
			return nil
		}))
	}, testdb.MySQL)
}
