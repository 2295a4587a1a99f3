package tests

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/entshard/entshard/ent"
	"github.com/entshard/entshard/ent/order"
	"github.com/entshard/entshard/repo"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/tests/lists"
	"github.com/entshard/entshard/tests/testdb"
)

const (
	steadyOrders = 1200
	// Each writer keeps this many paid orders above all steady ones in every committed state, and as many below.
	ordersPerSide = 10
	writers       = 4
	topAmount     = 1_000_000
)

// churn moves, replaces and unpays one user's orders, each step in a transaction. With keepSides it
// leaves the number of paid orders before and after the steady ones as it is.
func churn(ctx context.Context, r *repo.Repo, user int64, keepSides bool, steps *atomic.Int64) error {
	random := rand.New(rand.NewPCG(uint64(user), 1))
	own, err := r.Order.ByUser(user).SeekPage(ctx, "", 100)
	for ; err == nil; steps.Add(1) {
		i := random.IntN(len(own.Items))
		o, amount := own.Items[i], random.Int64N(2*topAmount)
		if keepSides {
			amount = o.Amount/topAmount*topAmount + random.Int64N(1000)
		}
		err = r.Order.Tx(ctx, user, func(tx *repo.Tx) (err error) {
			if random.IntN(2) == 0 {
				own.Items[i], err = tx.Order.Update(o.ID).SetAmount(amount).Save(ctx)
				return err
			}
			if random.IntN(2) == 0 {
				err = tx.Order.Delete(ctx, o.ID)
			} else {
				err = tx.Order.Update(o.ID).SetStatus(order.StatusCancelled).Exec(ctx)
			}
			if err == nil {
				own.Items[i], err = tx.Order.Create(user).SetAmount(amount).SetStatus(order.StatusPaid).Save(ctx)
			}
			return err
		})
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // the test ends the writers by cancelling
	}
	return err
}

// whileWriting calls read until four writers have taken 400 steps. It passes the paid orders by
// amount, and the IDs of those that no writer touches, in that order.
func whileWriting(t *testing.T, s testdb.Server, keepSides bool, read func(paid repo.OrderView, steady []int64)) {
	r := openShop(t, s, 2, 4)
	var builders []*repo.OrderCreate
	for i := range int64(steadyOrders) {
		builders = append(builders, r.Order.Create(i%50).SetNote("steady").SetAmount(topAmount-1-800*i))
	}
	for i := range int64(writers * ordersPerSide) {
		builders = append(builders, r.Order.Create(100+i%writers).SetAmount(i), r.Order.Create(100+i%writers).SetAmount(topAmount+i))
	}
	for _, b := range builders {
		b.SetStatus(order.StatusPaid)
	}
	steady := orderIDs(must(r.Order.CreateBulk(t.Context(), builders...))[:steadyOrders])

	ctx, stop := context.WithCancel(t.Context())
	group, ctx := errgroup.WithContext(ctx)
	defer func() {
		stop()
		require.NoError(t, group.Wait())
	}()
	var steps atomic.Int64
	for writer := range int64(writers) {
		group.Go(func() error { return churn(ctx, r, 100+writer, keepSides, &steps) })
	}
	for reads := 0; ctx.Err() == nil && (reads < 5 || steps.Load() < 400); reads++ {
		read(r.Order.Where(order.StatusEQ(order.StatusPaid)).SortBy(repo.OrderSortLargest), steady)
	}
}

func requireSound(t *testing.T, page shardkit.Page[*ent.Order], size int) {
	t.Helper()
	require.NotContains(t, page.Items, (*ent.Order)(nil))
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(orderIDs(page.Items)))), len(page.Items), "a duplicate")
	require.True(t, slices.IsSortedFunc(page.Items, func(a, b *ent.Order) int { return int(b.Amount - a.Amount) }))
	require.False(t, slices.ContainsFunc(page.Items, func(o *ent.Order) bool { return o.Status != order.StatusPaid }))
	require.True(t, len(page.Items) == size || !page.HasNext, "a short page before the last")
}

func TestALiveWalkYieldsEachSteadyRowOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		whileWriting(t, s, false, func(paid repo.OrderView, steady []int64) {
			onlySteady := func(orders []*ent.Order) []int64 {
				return orderIDs(slices.DeleteFunc(orders, func(o *ent.Order) bool { return o.Note == "" }))
			}
			var walked []*ent.Order
			for page := (shardkit.Page[*ent.Order]{HasNext: true}); page.HasNext; walked = append(walked, page.Items...) {
				page = must(paid.SeekPage(t.Context(), page.Next, 50))
				requireSound(t, page, 50)
			}
			require.Equal(t, steady, onlySteady(walked))
			require.Equal(t, steady, onlySteady(lists.Collect(paid.All(t.Context()))))
		})
	})
}

func TestALiveAdminPageIsExact(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		random := rand.New(rand.NewPCG(2, 3))
		whileWriting(t, s, true, func(paid repo.OrderView, steady []int64) {
			// Whichever snapshots the nodes give, the steady orders have the same offsets.
			skipped := random.IntN(steadyOrders - 20)
			require.Equal(t, steady[skipped:skipped+20], orderIDs(must(paid.AdminPage(t.Context(), writers*ordersPerSide+skipped, 20)).Items))
			top := must(paid.AdminPage(t.Context(), 5, 50))
			requireSound(t, top, 50)
			require.Equal(t, steady[:15], orderIDs(top.Items[35:]))
		})
	})
}

func TestAPageRefillsWhenRowsChangeBetweenItsStatements(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		r := openShop(t, s, 1, 4)
		orders := seedOrders(t, r, 100)
		slices.Reverse(orders)
		set := func(i int) *repo.OrderUpdate { return r.Order.Update(orders[i].ID) }
		var afterKeys, afterRows sync.Once
		ctx := shardkit.Trace(t.Context(), func(s shardkit.Statement) {
			if strings.Contains(s.SQL, "`note`") {
				// A row that is on the page already moves to where the refill will find it again.
				afterRows.Do(func() { must(set(0).SetAmount(orders[6].Amount).Save(t.Context())) })
				return
			}
			afterKeys.Do(func() {
				require.NoError(t, r.Order.Delete(t.Context(), orders[1].ID))
				must(set(2).SetStatus(order.StatusPaid).Save(t.Context()))
				must(set(3).SetAmount(0).Save(t.Context()))
			})
		})
		// The cursor of a page of one has no pace, so the next is found by its keys.
		view := r.Order.Where(order.StatusEQ(order.StatusNew)).SortBy(repo.OrderSortLargest)
		must(r.Order.Create(0).SetAmount(100).Save(t.Context()))
		page := must(view.SeekPage(ctx, must(view.SeekPage(t.Context(), "", 1)).Next, 5))
		require.Equal(t, orderIDs([]*ent.Order{orders[0], orders[4], orders[5], orders[6], orders[7]}), orderIDs(page.Items))
	})
}
