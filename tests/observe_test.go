package tests

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/entshard/entshard/ent"
	"github.com/entshard/entshard/ent/order"
	"github.com/entshard/entshard/repo"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/slogshard"
	"github.com/entshard/entshard/tests/lists"
	"github.com/entshard/entshard/tests/testdb"
)

// A witness is an observer that keeps what it is told.
type witness struct {
	mu         sync.Mutex
	calls      []shardkit.Call
	statements map[string]int
}

type callKey struct{}

func (*witness) Begin(ctx context.Context, c shardkit.Call) context.Context {
	return context.WithValue(ctx, callKey{}, c.Type+"."+c.Method)
}

func (w *witness) Statement(ctx context.Context, _ shardkit.Statement) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.statements[fmt.Sprint(ctx.Value(callKey{}))]++
}

func (w *witness) End(_ context.Context, c shardkit.Call) { w.calls = append(w.calls, c) }
func (*witness) Gauges(context.Context, shardkit.Gauges)  {}

func TestAnObserverHearsOfEachCallAndStatement(t *testing.T) {
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		cfg, w := s.Config(t, 2, 4), &witness{statements: map[string]int{}}
		cfg.Observer = w
		r := testdb.Open(t, repo.Open, cfg)
		o := seedOrders(t, r, 200)[42]
		ctx, traced := record(t.Context())
		must(r.Order.WithItems().Get(ctx, o.ID))
		must(r.Order.ListByUser(ctx, 42, "", 5))
		must(r.Order.SeekPage(ctx, "", 4))
		must(o.Update().SetQuantity(2).Save(ctx))
		require.ErrorIs(t, r.Order.Tx(ctx, 42, func(tx *repo.Tx) error {
			must(tx.Order.Create(42).SetAmount(1).Save(ctx))
			return errChangedMind
		}), errChangedMind)
		r.Ent().Order.Query().Where(order.UserID(42)).IDsX(ctx)

		const own, all = "[orders_0003]", "[orders_0000 orders_0001 orders_0002 orders_0003]"
		require.Equal(t, []string{
			"Order.CreateBulk " + all + " 2 ", "Order.Get " + own + " 1 ", "OrderItem.Query [order_items_0003] 1 ", "Order.ListByUser " + own + " 1 ",
			"Order.SeekPage " + all + map[bool]string{false: " 1 ", true: " 2 "}[s == testdb.SQLite], "Order.Update " + own + " 2 ", "Order.Create " + own + " 1 ", "Order.Tx [] 0 failed",
		}, lists.Map(w.calls, func(c shardkit.Call) string {
			return fmt.Sprint(c.Type, ".", c.Method, " ", c.Tables, " ", c.Rounds, " ", c.Problem)
		}))
		sent := 0
		for _, c := range w.calls {
			require.Equal(t, c.Statements, w.statements[c.Type+"."+c.Method])
			sent += c.Statements
		}
		require.Equal(t, 1, w.statements["<nil>"], "ent's own select list is a statement with no call")
		require.Len(t, traced.statements, sent+1-w.calls[0].Statements, "Trace works beside an observer")

		w.calls = nil
		require.True(t, ent.IsNotFound(r.Order.Update(o.ID+1<<30).SetQuantity(2).Exec(ctx)))
		_, _, err := r.Order.Create(42).WithID(o.ID).SetAmount(1).SaveOrGet(ctx)
		require.NoError(t, err)
		for _, c := range w.calls {
			require.NoError(t, c.Err, "these are answers")
		}
	}, testdb.MySQL, testdb.SQLite)
}

type lockedBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(data)
}

func (b *lockedBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}

func TestValuesAreLoggedOnlyIfAskedFor(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		ctx, cfg := t.Context(), s.Config(t, 1, 2)
		for _, cfg.ObserveValues = range []bool{false, true} {
			var log lockedBuffer
			cfg.Observer = slogshard.New(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})), 0)
			r, private := testdb.Open(t, repo.Open, cfg), fmt.Sprint("private-", cfg.ObserveValues)
			require.NoError(t, r.Merchant.Create().SetName(private).Exec(ctx))
			require.True(t, ent.IsConstraintError(r.Merchant.Create().SetName(private).Exec(ctx)))
			require.NoError(t, r.Order.Create(1).SetAmount(1).SetOrderNo(private).Exec(ctx))
			require.True(t, ent.IsConstraintError(r.Order.Create(2).SetAmount(1).SetOrderNo(private).Exec(ctx)))
			must(r.Order.GetByOrderNo(ctx, private))

			require.Regexp(t, `level=WARN msg="entshard: call" type=Merchant method=Create .* error=".*node db0: `, log.String())
			require.Regexp(t, `level=DEBUG msg="entshard: call" type=Order method=GetByOrderNo .* rounds=2`, log.String())
			require.Contains(t, log.String(), "INSERT INTO `merchants`")
			require.Equal(t, cfg.ObserveValues, bytes.Contains([]byte(log.String()), []byte("private")), log.String())
		}
	})
}

func TestExplainShowsTheRouteAndSendsNothing(t *testing.T) {
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		r := openShop(t, s, 2, 4)
		seedOrders(t, r, 100)
		r.Order.Intercept(ent.TraverseFunc(func(_ context.Context, q ent.Query) error {
			q.(*ent.OrderQuery).Where(order.StatusNEQ(order.StatusCancelled))
			return nil
		}))
		for route, view := range map[shardkit.Route]repo.OrderView{
			shardkit.None: r.Order.ByUser(), shardkit.Single: r.Order.ByUser(42),
			shardkit.Subset: r.Order.ByUser(userOn(t, r, "db0"), userOn(t, r, "db1")), shardkit.Scatter: r.Order.OrderView,
		} {
			ctx, sent := record(t.Context())
			e := must(view.Explain(ctx))
			require.Empty(t, sent.statements)
			require.Equal(t, route, e.Route)
			require.Equal(t, route == shardkit.Scatter, e.Ranked)
			must(view.SeekPage(ctx, "", 20))
			require.ElementsMatch(t, sent.tables(), e.Tables)
			sql := func(s shardkit.Statement) string { return s.Node + ": " + s.SQL }
			require.Len(t, e.Statements, len(sent.perNode()))
			require.Subset(t, lists.Map(sent.statements, sql), lists.Map(e.Statements, sql))
			require.NotContains(t, e.String(), "cancelled")
		}
	}, testdb.MySQL, testdb.SQLite)
}
