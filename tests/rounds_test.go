package tests

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/entshard/entshard/ent/order"
	"github.com/entshard/entshard/repo"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/tests/testdb"
)

func TestStatementsPerCall(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		r := openShop(t, s, 2, 8)
		orders := seedOrders(t, r, 500)
		own := []string{must(r.Order.Locate(t.Context(), orders[0].UserID)).Table}

		ctx, seen := record(t.Context())
		must(r.Order.Get(ctx, orders[0].ID))
		must(r.Order.ListByUser(ctx, orders[0].UserID, "", 5))
		require.NoError(t, r.Order.Update(orders[0].ID).SetNote("x").Exec(ctx))
		require.NoError(t, r.Order.Delete(ctx, orders[0].ID))
		require.Len(t, seen.statements, 5, "a delete first reads what the lookup has of its row")
		require.Equal(t, own, seen.tables())

		ctx, seen = record(t.Context())
		must(r.Order.Count(ctx))
		require.Equal(t, map[string]int{"db0": 3, "db1": 3}, seen.perNode(), "the rank index's counts, its log, and a witness in each table")

		ctx, seen = record(t.Context())
		must(r.Order.Where(order.AmountGT(0)).Count(ctx))
		require.Equal(t, map[string]int{"db0": 1, "db1": 1}, seen.perNode())
		require.Len(t, seen.tables(), 8)
	})
}

func TestAFirstPageIsOneStatementPerNode(t *testing.T) {
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		r := openShop(t, s, 2, 8)
		want := orderIDs(seedOrders(t, r, 500))
		rounds := func(view repo.OrderView, offset, size int, want []int64) (seek, admin int) {
			ctx, sent := record(t.Context())
			page := must(view.AdminPage(ctx, offset, size))
			require.Equal(t, window(want, offset, size), orderIDs(page.Items))
			require.Equal(t, []bool{offset > 0, offset+size < len(want)}, []bool{page.HasPrev, page.HasNext})
			require.Equal(t, window(want, offset+size, 3), orderIDs(must(view.SeekPage(t.Context(), page.Next, 3)).Items))
			admin = sent.perNode()["db0"]

			ctx, sent = record(t.Context())
			page = must(view.SeekPage(ctx, "", size))
			require.Equal(t, window(want, 0, size), orderIDs(page.Items))
			require.Equal(t, size < len(want), page.HasNext)
			return sent.perNode()["db0"], admin
		}
		pair := func(a, b int) [2]int { return [2]int{a, b} }
		all, few := r.Order.OrderView, r.Order.Where(order.AmountLT(6))
		require.Equal(t, pair(1, 1), pair(rounds(all, 0, 20, want)))
		require.Equal(t, pair(1, 1), pair(rounds(all, 10, 10, want)))
		for _, at := range [][2]int{{0, 20}, {0, 6}, {2, 4}, {5, 1}, {6, 1}, {9, 5}} {
			require.Equal(t, pair(1, 1), pair(rounds(few, at[0], at[1], want[:6])), "tables that have ended are not asked again")
		}
		require.Equal(t, pair(2, 2), pair(rounds(all, 0, 200, want)), "for a long page, keys and then rows")

		crowd := make([]*repo.OrderCreate, 15)
		for i := range crowd {
			crowd[i] = r.Order.Create(userOn(t, r, "db0")).SetAmount(9).SetCreatedAt(noon.Add(time.Duration(15-i) * time.Second))
		}
		want = slices.Concat(orderIDs(must(r.Order.CreateBulk(t.Context(), crowd...))), want)
		require.Equal(t, pair(2, 2), pair(rounds(all, 0, 20, want)), "the node of a table with more than its share is asked again")

		// Each table's rows follow those of another, so that each try finds one more table that has run out.
		crowd, seen := nil, map[string]bool{}
		for user := int64(0); len(seen) < 8; user++ {
			if table := must(r.Order.Locate(t.Context(), user)).Table; !seen[table] {
				seen[table] = true
				for range 14 {
					crowd = append(crowd, r.Order.Create(user).SetAmount(9).SetCreatedAt(noon.Add(time.Duration(1000-len(crowd))*time.Minute)))
				}
			}
		}
		want = slices.Concat(orderIDs(must(r.Order.CreateBulk(t.Context(), crowd...))), want)
		for size := 1; size < 40; size++ {
			rounds(all, size%7, size, want)
		}
	}, testdb.MySQL, testdb.MariaDB)
}

func TestNoSurplusRowsAreReadWhereTheyMayBeHuge(t *testing.T) {
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		cfg := s.Config(t, 1, 2)
		seedOrders(t, testdb.Open(t, repo.Open, cfg), 100)
		db := testdb.Connect(t, cfg.Nodes[0])
		run(t, db, "ALTER TABLE orders_0000 MODIFY note LONGTEXT NOT NULL")
		run(t, db, "ALTER TABLE orders_0001 MODIFY note LONGTEXT NOT NULL")
		r := must(repo.Open(t.Context(), cfg))
		defer r.Close()
		ctx, sent := record(t.Context())
		require.Len(t, must(r.Order.SeekPage(ctx, "", 5)).Items, 5)
		require.NotContains(t, sent.statements[0].SQL, "`note`")
	}, testdb.MySQL)
}

func TestALaterPageIsOneStatementPerNode(t *testing.T) {
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		r := openShop(t, s, 2, 4)
		want := orderIDs(seedOrders(t, r, 200))
		first := must(r.Order.SeekPage(t.Context(), "", 20))
		ctx, sent := record(t.Context())
		second := must(r.Order.SeekPage(ctx, first.Next, 20))
		require.Equal(t, want[20:40], orderIDs(second.Items))
		require.Equal(t, map[string]int{"db0": 1, "db1": 1}, sent.perNode())

		require.Empty(t, must(r.Order.ByUser().SeekPage(ctx, first.Next, 20)).Items, "a view of no table")

		// The cursor's pace is wrong by now: a crowd follows it in one table, and then a long gap.
		crowd := make([]*repo.OrderCreate, 30)
		for i := range crowd {
			crowd[i] = r.Order.Create(1).SetAmount(0).SetCreatedAt(second.Items[19].CreatedAt.Add(-time.Duration(i+1) * time.Second))
		}
		want = slices.Concat(orderIDs(must(r.Order.CreateBulk(ctx, crowd...))), want[150:])
		must(r.Order.Where(order.AmountGTE(40), order.AmountLT(150)).DeleteMany().AllShards().Exec(ctx))
		for _, size := range []int{20, 40} {
			require.Equal(t, want[:size], orderIDs(must(r.Order.SeekPage(ctx, second.Next, size)).Items))
		}
	}, testdb.MySQL, testdb.MariaDB)
}

func TestAListNamesItsIndex(t *testing.T) {
	t.Parallel()
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		cfg := s.Config(t, 1, 2)
		r, db := testdb.Open(t, repo.Open, cfg), testdb.Connect(t, cfg.Nodes[0])
		want := orderIDs(seedOrders(t, r, 1))
		table := must(r.Order.Locate(t.Context(), 0)).Table
		index := func(sort string) string { return "order_user_id_sort_" + sort + strings.TrimPrefix(table, "orders") }
		names := func(view repo.OrderView, index string) bool {
			ctx, sent := record(t.Context())
			require.Equal(t, want, orderIDs(must(view.ListByUser(ctx, 0, "", 5)).Items))
			return strings.Contains(sent.statements[0].SQL, "FORCE INDEX (`"+index)
		}
		newest, largest := r.Order.OrderView, r.Order.SortBy(repo.OrderSortLargest)
		eventually(t, func() bool { return names(newest, index("newest")) })
		require.True(t, names(largest, index("largest")))
		require.True(t, names(newest.Where(order.StatusNEQ(order.StatusPaid)), index("newest")))
		require.False(t, names(newest.Where(order.AmountLT(5)), ""), "a column with an index of its own")

		run(t, db, "ALTER TABLE %s ALTER INDEX %s %s", table, index("newest"), map[bool]string{true: "INVISIBLE", false: "IGNORED"}[s == testdb.MySQL])
		run(t, db, "ALTER TABLE %s RENAME INDEX %s TO renamed", table, index("largest"))
		require.NoError(t, r.Order.Tx(t.Context(), 0, func(tx *repo.Tx) error {
			names(tx.Order.OrderView, "")
			return nil
		}), "the call that meets the change")
		eventually(t, func() bool { return names(largest, "renamed") })
		require.False(t, names(newest, ""))
	}, testdb.MySQL, testdb.MariaDB)
}

func TestASnapshotStatesItsLevelOnlyWhereThatIsNotTheDefault(t *testing.T) {
	for _, level := range []string{"REPEATABLE-READ", "READ-COMMITTED"} {
		testdb.On(t, func(t *testing.T, s testdb.Server) {
			cfg := s.Config(t, 1, 2)
			cfg.Nodes[0].DSN += map[bool]string{true: "?transaction_isolation", false: "?tx_isolation"}[s == testdb.MySQL] + "=%27" + level + "%27"
			proxy := testdb.Interpose(t, &cfg.Nodes[0])
			r := testdb.Open(t, repo.Open, cfg)
			want := orderIDs(seedOrders(t, r, 500))
			// A row arrives before the page, between the statements that find it.
			var arrive sync.Once
			ctx := shardkit.Trace(t.Context(), func(shardkit.Statement) {
				arrive.Do(func() { must(r.Order.Create(1).SetAmount(1).SetCreatedAt(noon.Add(-time.Second)).Save(t.Context())) })
			})
			require.Equal(t, want[450:470], orderIDs(must(r.Order.AdminPage(ctx, 450, 20)).Items))
			require.Equal(t, level == "READ-COMMITTED", strings.Contains(proxy.Sent(), "LEVEL REPEATABLE READ"))
		}, testdb.MySQL, testdb.MariaDB)
	}
}
