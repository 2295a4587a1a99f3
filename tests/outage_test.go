package tests

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	entsql "entgo.io/ent/dialect/sql"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/entshard/entshard/repo"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/operator"
	"github.com/entshard/entshard/tests/testdb"
)

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 30*time.Second, 20*time.Millisecond)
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
