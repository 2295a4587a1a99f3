package tests

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/entshard/entshard/ent"
	"github.com/entshard/entshard/ent/merchant"
	"github.com/entshard/entshard/ent/order"
	"github.com/entshard/entshard/ent/orderitem"
	"github.com/entshard/entshard/repo"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/aggregate"
	"github.com/entshard/entshard/tests/lists"
	"github.com/entshard/entshard/tests/testdb"
	zooent "github.com/entshard/entshard/tests/zoo/ent"
	"github.com/entshard/entshard/tests/zoo/ent/cell"
	"github.com/entshard/entshard/tests/zoo/ent/doc"
	"github.com/entshard/entshard/tests/zoo/kinds"
	zoo "github.com/entshard/entshard/tests/zoo/repo"
)

func TestR1ListsOfKeys(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		r := cells(t, s, []int64{4}, []int64{1}, []int64{2}, []int64{3})
		for _, c := range []struct {
			view   zoo.CellView
			want   []int64
			tables int
		}{
			{r.Cell.ByBucket(1, 2, 2, 9), []int64{1, 2}, 2},
			{r.Cell.Where(cell.BucketIn(1, 2, 2, 9)), []int64{1, 2}, 2},
			{r.Cell.Where(cell.BucketNotIn(2)), []int64{1, 3, 4}, 4},
			{r.Cell.Where(cell.Or(cell.Bucket(1), cell.ID(3))), []int64{1, 3}, 4},
			{r.Cell.ByBucket(1, 2).Where(cell.BucketIn(2, 3)), []int64{2}, 1},
			{r.Cell.ByBucket(), []int64{}, 0},
			{r.Cell.Where(cell.BucketIn()), []int64{}, 0},
		} {
			ctx, seen := record(t.Context())
			require.Equal(t, c.want, cellIDs(lists.Collect(c.view.All(ctx))))
			require.Equal(t, c.want, cellIDs(must(c.view.SeekPage(ctx, "", 9)).Items))
			require.Equal(t, c.want, cellIDs(must(c.view.AdminPage(ctx, 0, 9)).Items))
			require.Equal(t, len(c.want), must(c.view.Count(ctx)))
			require.Equal(t, len(c.want) > 0, must(c.view.Exist(ctx)))
			require.Len(t, seen.tables(), c.tables)
		}
		_, err := r.Cell.ByBucket(make([]int64, shardkit.MaxKeys+1)...).Count(t.Context())
		require.ErrorIs(t, err, shardkit.ErrInvalidArgument)
	})
}

func TestAllHoldsNoConnection(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		cfg := s.Config(t, 2, 4)
		cfg.Nodes[0].MaxConns, cfg.Nodes[1].MaxConns = 1, 1
		inUse := watchPools(t, s, cfg)
		r := testdb.Open(t, repo.Open, cfg)
		want := orderIDs(seedOrders(t, r, 12_000))
		require.Equal(t, want[0], must(r.Order.First(t.Context())).ID)

		var got []int64
		idle := 0
		for o, err := range r.Order.All(t.Context()) {
			require.NoError(t, err)
			if got = append(got, o.ID); inUse() == 0 {
				idle++
			}
			if len(got)%1000 == 0 {
				require.NoError(t, o.Update().SetNote("seen").Exec(t.Context()))
			}
		}
		require.True(t, slices.Equal(want, got))
		require.Greater(t, idle, len(want)/2, "only the check on broadcast copies uses one now and then")

		ctx, seen := record(t.Context())
		for range r.Order.All(ctx) {
			break
		}
		require.Len(t, seen.statements, 2, "an early break reads no more")

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var last error
		for _, last = range r.Order.All(ctx) {
			cancel()
		}
		require.ErrorIs(t, last, context.Canceled)
	})
}

func TestWritesOverAView(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		ctx, r := t.Context(), openShop(t, s, 2, 2)
		seedOrders(t, r, 5000)
		large := r.Order.Where(order.AmountGTE(500))

		_, err := large.UpdateMany().AddAmount(1).Exec(ctx)
		require.ErrorIs(t, err, shardkit.ErrCrossShard)
		require.ErrorContains(t, err, "AllShards()")
		_, err = r.Order.DeleteMany().Exec(ctx)
		require.ErrorIs(t, err, shardkit.ErrCrossShard)

		traced, seen := record(ctx)
		require.Equal(t, 4500, must(large.UpdateMany().AllShards().AddAmount(10_000).Exec(traced)))
		require.Greater(t, len(seen.statements), 8, "in batches")
		require.Equal(t, 4500, must(r.Order.Where(order.AmountGTE(10_500), order.AmountLT(15_000)).Count(ctx)), "each row once")

		traced, seen = record(ctx)
		require.Equal(t, 90, must(large.ByUser(7).DeleteMany().Exec(traced)))
		require.Len(t, seen.tables(), 1)
		require.Zero(t, must(r.Order.ByUser().DeleteMany().Exec(ctx)))
		require.Equal(t, 4910, must(r.Order.DeleteMany().AllShards().Exec(ctx)))
		_, err = r.Order.First(ctx)
		require.True(t, ent.IsNotFound(err), err)
	})
}

func TestAFailedWriteOverAViewCountsItsRows(t *testing.T) {
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		ctx, cfg := t.Context(), s.Config(t, 1, 2)
		proxy := testdb.Interpose(t, &cfg.Nodes[0])
		r := testdb.Open(t, repo.Open, cfg)
		seedOrders(t, r, 100)
		proxy.Break(&testdb.Fault{Text: "DELETE FROM `orders_0001`"})
		deleted, err := r.Order.DeleteMany().AllShards().Exec(ctx)
		requireNodeError(t, "db0", err)
		require.Positive(t, deleted)
		require.Equal(t, 100-deleted, must(r.Order.Count(ctx)))
	}, testdb.MySQL)
}

func TestWritesOverAViewObeyTheRules(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		r := openZoo(t, s, 2, 4, "Doc")
		seedDocs(t, r, 90)
		ann := &kinds.Viewer{Name: "ann"}
		require.Equal(t, 45, must(r.Doc.UpdateMany().AllShards().SetRank(500).Exec(ann.Context(t.Context()))))
		require.Equal(t, []int64{1, 1}, []int64{ann.Policies.Load(), ann.Hooks.Load()})
		require.Equal(t, 36, must(r.Doc.DeleteMany().AllShards().Exec(as(t.Context(), "ann"))), "her own, less those deleted before")

		everything := (&kinds.Viewer{Name: "ann", SeesDeleted: true}).Context(t.Context())
		require.Equal(t, 45, must(r.Doc.Where(doc.Rank(500), doc.DeletedAtNotNil()).Count(everything)), "softly")
		require.Equal(t, 36, must(r.Doc.Where(doc.Author("bob")).Count(as(t.Context(), "bob"))))
	})
}

func TestEdgesOnPages(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		ctx, r := t.Context(), openShop(t, s, 2, 8)
		orders := seedOrders(t, r, 200)
		seller := must(r.Merchant.Create().SetName("m").Save(ctx))
		must(r.Order.Where(order.AmountLT(100)).UpdateMany().AllShards().SetMerchant(seller).Exec(ctx))
		var items []*repo.OrderItemCreate
		for i, o := range orders {
			for _, sku := range []string{"pen", "ink"}[:i%3] {
				items = append(items, r.OrderItem.Create(o.ID).SetSku(sku))
			}
		}
		must(r.OrderItem.CreateBulk(ctx, items...))

		bare, seenBare := record(ctx)
		must(r.Order.AdminPage(bare, 80, 40))
		loaded, seenLoaded := record(ctx)
		for _, o := range must(r.Order.WithItems().WithMerchant().AdminPage(loaded, 80, 40)).Items {
			require.Len(t, must(o.Edges.ItemsOrErr()), int(o.Amount%3))
			require.Equal(t, o.Amount < 100, o.Edges.Merchant != nil)
		}
		require.Equal(t, map[string]int{"db0": seenBare.perNode()["db0"] + 2, "db1": seenBare.perNode()["db1"] + 1}, seenLoaded.perNode(),
			"the items cost one statement per node, and the merchants one")
		require.Len(t, must(r.Merchant.WithOrders().Get(ctx, seller.ID)).Edges.Orders, 100)

		traced, seen := record(ctx)
		require.Equal(t, 66, must(r.Order.Where(order.HasItemsWith(orderitem.Sku("ink"))).Count(traced)))
		require.Len(t, seen.statements, 2, "inside the shards")
		require.Equal(t, 67, must(r.Order.Where(order.Not(order.HasItems())).Count(ctx)))
		require.Equal(t, 3, must(r.OrderItem.Where(orderitem.HasOrderWith(order.AmountLT(3), order.HasItems())).Count(ctx)))
		require.Equal(t, 100, must(r.Order.Where(order.HasMerchant()).Count(ctx)))

		crosses := func(_ any, err error) {
			t.Helper()
			require.ErrorIs(t, err, shardkit.ErrCrossShard)
		}
		crosses(r.Order.Where(order.HasMerchantWith(merchant.Name("m"))).ListByUser(ctx, 1, "", 5))
		crosses(r.Order.Where(order.HasMerchantWith()).Get(ctx, orders[0].ID))
		crosses(r.Order.Update(orders[0].ID).Where(order.HasMerchantWith()).SetNote("x").Save(ctx))
		crosses(r.Order.Where(order.HasMerchantWith()).DeleteMany().AllShards().Exec(ctx))
		crosses(r.Merchant.Where(merchant.HasOrders()).Count(ctx))
		crosses(r.Ent().Merchant.Query().Order(merchant.ByOrdersCount()).All(ctx))
		crosses(r.Ent().Order.Query().Aggregate(ent.Sum(order.FieldAmount)).Int(ctx))
		require.Equal(t, 1+51+101+151, r.Ent().Order.Query().Where(order.UserID(1)).Aggregate(ent.Sum(order.FieldAmount)).IntX(ctx))

		_, err := r.OrderItem.Where(orderitem.HasOrderWith(order.HasItemsWith(orderitem.Sku("ink")))).UpdateMany().AllShards().SetSku("x").Exec(ctx)
		require.ErrorIs(t, err, shardkit.ErrUnsupported, "a filter that the batches would change")

		require.True(t, ent.IsConstraintError(r.OrderItem.Create(must(r.Order.NewID(ctx, 1))).SetSku("orphan").Exec(ctx)))
		require.NoError(t, r.Order.Delete(ctx, orders[2].ID))
		require.False(t, must(r.OrderItem.ByOrder(orders[2].ID).Exist(ctx)), "the cascade")
	})
}

func TestAllReadsFewWideRowsAtATime(t *testing.T) {
	z := openSamples(t, testdb.SQLite)
	builders := make([]*zoo.SampleCreate, 1000)
	for i := range builders {
		builders[i] = z.in(i).SetStory(strings.Repeat("x", 100_000))
	}
	z.save(builders...)
	largest := 0
	z.Sample.Intercept(zooent.InterceptFunc(func(next zooent.Querier) zooent.Querier {
		return zooent.QuerierFunc(func(ctx context.Context, q zooent.Query) (zooent.Value, error) {
			batch, err := next.Query(ctx, q)
			largest = max(largest, len(batch.([]*zooent.Sample)))
			return batch, err
		})
	}))
	require.Len(t, lists.Collect(z.Sample.All(t.Context())), 1000)
	require.Less(t, largest*100_000, 16<<20)
}

func TestStreamedEntitiesShareNothing(t *testing.T) {
	ctx, r := t.Context(), openZoo(t, testdb.SQLite, 1, 2, "Account")
	builders := make([]*zoo.AccountCreate, 3000)
	for i := range builders {
		name := fmt.Sprint(i)
		builders[i] = r.Account.Create(kinds.AccountID(i)).SetName(name).SetLogo([]byte(name)).SetVerified(i == 7)
	}
	must(r.Account.CreateBulk(ctx, builders...))
	for _, a := range lists.Collect(r.Account.All(ctx)) {
		require.Equal(t, a.Name, string(*a.Logo))
	}
	f := zoo.AccountFields
	require.Equal(t, []aggregate.Group[kinds.Verified, int]{{Key: false, Value: 2999}, {Key: true, Value: 1}}, must(aggregate.By(ctx, r.Account, f.Verified, f.ID.Count())))
}

func TestEntitiesKeepNothingOfOtherCalls(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		ctx, r := t.Context(), openShop(t, s, 2, 4)
		builders := make([]*repo.OrderCreate, 600)
		for i := range builders {
			builders[i] = r.Order.Create(int64(i % 50)).SetAmount(int64(i)).SetNote(fmt.Sprint("note ", i)).SetCreatedAt(noon.Add(-time.Duration(i) * time.Minute))
			if i%7 < 3 {
				builders[i].SetOrderNo(fmt.Sprint(i))
			}
		}
		describe := func(o *ent.Order) string { return fmt.Sprint(o.ID, o.Amount, o.Note, o.OrderNo) }
		want := lists.Map(must(r.Order.CreateBulk(ctx, builders...)), describe)
		// A stream has rows in hand while the loop's body makes other calls.
		var streamed, paged []*ent.Order
		for o, err := range r.Order.All(ctx) {
			require.NoError(t, err)
			if streamed = append(streamed, o); len(streamed)%20 == 0 {
				paged = append(paged, must(r.Order.AdminPage(ctx, len(paged), 20)).Items...)
			}
		}
		require.Equal(t, want, lists.Map(streamed, describe))
		require.Equal(t, want, lists.Map(paged, describe))
	})
}
