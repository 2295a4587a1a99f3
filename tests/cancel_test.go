package tests

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	entsql "entgo.io/ent/dialect/sql"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/entshard/entshard/ent/merchant"
	"github.com/entshard/entshard/ent/order"
	"github.com/entshard/entshard/repo"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/tests/lists"
	"github.com/entshard/entshard/tests/testdb"
)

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
			err := r.Order.Tx(t.Context(), 77, func(tx *repo.Tx) error {
				inner = tx.Order.Create(77).SetAmount(1).SetCreatedAt(noon.AddDate(-1, 0, 0)).Exec(brief())
				return nil
			})
			if require.NotErrorIs(t, err, shardkit.ErrMayBeStored); err != nil {
				require.ErrorIs(t, err, context.DeadlineExceeded)
			} else if inner == nil {
				stored++
			}
		}
		require.Positive(t, cut)
		require.Equal(t, stored, must(r.Order.ByUser(77).Count(t.Context())))
	}, testdb.MySQL)
}

func TestAReadThatIsCutShortGivesItsContextsError(t *testing.T) {
	t.Parallel()
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		shop, floats := openShop(t, s, 2, 4), openZoo(t, s, 1, 1)
		seedOrders(t, shop, 1000)
		for name, read := range map[string]func(context.Context) error{
			"in a snapshot": func(ctx context.Context) error { _, err := shop.Order.AdminPage(ctx, 300, 100); return err },
			"prepared":      func(ctx context.Context) error { _, err := floats.Sample.SeekPage(ctx, "", 5); return err },
			"by ent itself": func(ctx context.Context) error {
				return shop.Order.Tx(ctx, 1, func(tx *repo.Tx) error {
					_, err := tx.Ent().Order.Query().Where(order.UserID(1)).IDs(ctx)
					return err
				})
			},
		} {
			// The deadlines close in on the time that the call takes, and stay spread over it.
			for i, span := 0, time.Millisecond; i < 300; i++ {
				ctx, cancel := context.WithTimeout(t.Context(), span*time.Duration(i%20+1)/20)
				err := read(ctx)
				if cancel(); err != nil {
					require.ErrorIs(t, err, context.DeadlineExceeded, name)
					span += span / 50
				} else {
					span -= span / 10
				}
			}
		}
	}, testdb.MySQL)
}

func TestCallsThatAreCutShortBreakNoTrigger(t *testing.T) {
	t.Parallel()
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		cfg := s.Config(t, 1, 2)
		r, db := testdb.Open(t, repo.Open, cfg), testdb.Connect(t, cfg.Nodes[0])
		create := func(ctx context.Context, user int) error { return r.Order.Create(int64(user)).SetAmount(1).Exec(ctx) }
		for round := range 150 {
			// A server reads the triggers when it opens a table.
			run(t, db, "FLUSH LOCAL TABLES orders_0000, orders_0001")
			var calls errgroup.Group
			for user := range 4 {
				calls.Go(func() error {
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(round%50*40+user*10)*time.Microsecond)
					defer cancel()
					_ = create(ctx, user)
					return create(t.Context(), user)
				})
			}
			require.NoError(t, calls.Wait())
		}
	}, testdb.MariaDB)
}
