package tests

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/entshard/entshard/repo"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/aggregate"
	"github.com/entshard/entshard/tests/lists"
	splits "github.com/entshard/entshard/tests/splits/repo"
	"github.com/entshard/entshard/tests/testdb"
	zoo "github.com/entshard/entshard/tests/zoo/repo"
)

func edited(cfg shardkit.Config, edit func(*shardkit.Config)) shardkit.Config {
	cfg.Nodes = slices.Clone(cfg.Nodes)
	edit(&cfg)
	return cfg
}

func requireRefused(t *testing.T, cfg shardkit.Config, kind error, cause string) {
	t.Helper()
	_, err := repo.Open(t.Context(), cfg)
	require.ErrorIs(t, err, kind)
	require.ErrorContains(t, err, cause)
}

func TestEditingTheConfigMovesNoRoute(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		all := s.Config(t, 4, 6)
		cfg := edited(all, func(c *shardkit.Config) { c.Nodes = c.Nodes[1:] })
		first := testdb.Open(t, repo.Open, cfg)
		orders := seedOrders(t, first, 100)
		cursor := must(first.Order.SeekPage(t.Context(), "", 10)).Next

		later := testdb.Open(t, repo.Open, edited(all, func(c *shardkit.Config) {
			slices.Reverse(c.Nodes)
			c.Tables = 16
		}))
		require.Equal(t, orderIDs(orders), orderIDs(must(later.Order.GetMany(t.Context(), orderIDs(orders)...))))
		require.Equal(t, orderIDs(orders[10:20]), orderIDs(must(later.Order.SeekPage(t.Context(), cursor, 10)).Items))
		for user := range int64(50) {
			require.Equal(t, must(first.Order.Locate(t.Context(), user)), must(later.Order.Locate(t.Context(), user)))
		}
	})
}

func TestOpenRefusesTheWrongDatabases(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		cfg, other, fresh := s.Config(t, 2, 2), s.Config(t, 2, 2), s.Config(t, 1, 1).Nodes[0]
		testdb.Open(t, repo.Open, cfg)
		testdb.Open(t, repo.Open, other)
		point := func(n *shardkit.NodeConfig, at shardkit.NodeConfig) { n.DSN, n.Store = at.DSN, at.Store }
		for cause, edit := range map[string]func(*shardkit.Config){
			"node db0 was migrated as node db1":         func(c *shardkit.Config) { c.Nodes[0].Name, c.Nodes[1].Name = "db1", "db0"; slices.Reverse(c.Nodes) },
			"tables on node db1, which is not among":    func(c *shardkit.Config) { c.Nodes = c.Nodes[:1] },
			"catalog is on node db0, which is not":      func(c *shardkit.Config) { c.Nodes = c.Nodes[1:] },
			"node db1 is not the one that was migrated": func(c *shardkit.Config) { point(&c.Nodes[1], fresh) },
			"node db0 is not the one that was migrated": func(c *shardkit.Config) { point(&c.Nodes[0], fresh) },
			"different clusters":                        func(c *shardkit.Config) { point(&c.Nodes[1], other.Nodes[1]) },
			"db0 and db1 name the same database":        func(c *shardkit.Config) { point(&c.Nodes[1], c.Nodes[0]) },
			"types.Ordr: the schema has no":             func(c *shardkit.Config) { c.Types = map[string]shardkit.TypeConfig{"Ordr": {Tables: 2}} },
			"it is bound to Order":                      func(c *shardkit.Config) { c.Types = map[string]shardkit.TypeConfig{"OrderItem": {Tables: 2}} },
		} {
			requireRefused(t, edited(cfg, edit), shardkit.ErrInvalidConfig, cause)
		}
	})
}

func TestOpenRefusesOneDatabaseUnderTwoAddresses(t *testing.T) {
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		cfg := s.Config(t, 3, 3)
		cfg.Nodes[2].DSN = cfg.Nodes[1].DSN
		testdb.Interpose(t, &cfg.Nodes[2])
		requireRefused(t, cfg, shardkit.ErrInvalidConfig, "nodes db1 and db2 name the same database")
	}, testdb.MySQL, testdb.MariaDB)
}

func TestOpenNamesABadNodeAndNoPassword(t *testing.T) {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	closed := listener.Addr().String()
	require.NoError(t, listener.Close())
	for dsn, cause := range map[string]string{
		"app:hunter2@tcp(" + closed + ")/shop":                "node db7: connect: it is unavailable: dial tcp " + closed,
		"app:hunter2@tcp(" + closed + ")/":                    "names no database",
		"app:hunter2@tcp(" + closed + ")/shop?timeout=soon":   `invalid duration "soon"`,
		"app:hunter2@tcp(" + closed + ")":                     "not of the form",
		"app:hunter2/x@tcp(" + closed + ")":                   "not of the form",
		"app:hunter2tcp(" + closed + ")/shop":                 "not of the form",
		"app:hunter2@" + closed + "/shop":                     "not of the form",
		"app:hunter2@tcp(" + closed + ")/shop?loc=Asia/Tokyo": "%2F",
	} {
		cfg := shardkit.Config{Nodes: []shardkit.NodeConfig{{Name: "db7", DSN: dsn}}}
		_, err := repo.Open(t.Context(), cfg)
		require.ErrorContains(t, err, "node db7")
		require.ErrorContains(t, err, cause)
		require.NotContains(t, fmt.Sprintf("%v %+v %v %+v %#v %s", err, err, cfg, cfg, cfg, must(json.Marshal(cfg))), "hunter2")
	}
}

func TestAnyDSNSettingsGiveTheSameRows(t *testing.T) {
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		ctx, cfg := t.Context(), s.Config(t, 2, 2)
		plain := testdb.Open(t, repo.Open, cfg)
		odd := testdb.Open(t, repo.Open, edited(cfg, func(c *shardkit.Config) {
			for i := range c.Nodes {
				separator := map[bool]string{false: "?", true: "&"}[strings.Contains(c.Nodes[i].DSN, "?")]
				c.Nodes[i].DSN += separator + "parseTime=false&loc=Asia%2FShanghai&TIME_ZONE=%27%2B08%3A00%27&charset=latin1&collation=latin1_bin" +
					"&autocommit=0&columnsWithAlias=true&timeTruncate=1s&tinyInt1IsBool=true"
			}
		}))
		at := time.Date(2026, 3, 1, 1, 2, 3, 456_789_000, time.FixedZone("", -5*3600))
		created := must(odd.Order.Create(1).SetAmount(1).SetNote("订单 🙂").SetCreatedAt(at).Save(ctx))
		for _, r := range []*repo.Repo{plain, odd} {
			found := must(r.Order.SeekPage(ctx, "", 5)).Items[0]
			require.Equal(t, []any{created.ID, "订单 🙂", at.UTC()}, []any{found.ID, found.Note, found.CreatedAt})
		}
	}, testdb.MySQL, testdb.MariaDB)
}

func TestCallsWaitForSomeProcessToMigrate(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		ctx, cfg := t.Context(), s.Config(t, 2, 4)
		early := must(repo.Open(ctx, cfg))
		defer early.Close()
		_, err := early.Order.SeekPage(ctx, "", 1)
		require.ErrorIs(t, err, shardkit.ErrNotMigrated)
		require.ErrorIs(t, early.Order.Create(1).SetAmount(1).Exec(ctx), shardkit.ErrNotMigrated)

		// Four processes start together, each wishing for another layout.
		var group errgroup.Group
		for i := range 4 {
			group.Go(func() error {
				r, err := repo.Open(ctx, edited(cfg, func(c *shardkit.Config) { c.Tables = 2 + i }))
				if err != nil {
					return err
				}
				defer r.Close()
				if err := r.Migrate(ctx); err != nil {
					return err
				}
				return r.Order.Create(int64(i)).SetAmount(1).Exec(ctx)
			})
		}
		require.NoError(t, group.Wait())
		for user := range int64(4) {
			require.Len(t, must(early.Order.ListByUser(ctx, user, "", 5)).Items, 1)
		}
	})
}

func TestAChangedSchemaIsRefused(t *testing.T) {
	ctx, cfg := t.Context(), testdb.SQLite.Config(t, 1, 2)
	testdb.Open(t, repo.Open, cfg)
	db := testdb.Connect(t, cfg.Nodes[0])
	var original string
	require.NoError(t, db.QueryRowContext(ctx, "SELECT document FROM entshard_catalog ORDER BY version DESC").Scan(&original))
	for _, c := range []struct {
		from, to string
		kind     error
		cause    string
	}{
		{`"key":"user_id"`, `"key":"merchant_id"`, shardkit.ErrSchemaMismatch, "Order is sharded by user_id"},
		{`"orders":{"function":"hash"`, `"orders":{"function":"modulo"`, shardkit.ErrSchemaMismatch, "placed in 1024 slots by modulo"},
		{`"format":2`, `"format":99`, shardkit.ErrUnsupported, "upgrade entshard"},
	} {
		require.Contains(t, original, c.from)
		must(db.ExecContext(ctx, "UPDATE entshard_catalog SET document = ?", strings.Replace(original, c.from, c.to, 1)))
		requireRefused(t, cfg, c.kind, c.cause)
	}
}

// TestStoredCatalogs opens a document of each format, which must never need an edit.
func TestStoredCatalogs(t *testing.T) {
	owners := strings.Repeat("0,1,", 511) + "1,0"
	format1 := `{"format":1,"groups":{"orders":{"function":"hash","shards":[{"node":"db0","suffix":"0000"},{"node":"db1","suffix":"0001"}],"owners":[` + owners + `]}},` +
		`"tables":{"merchants":{"node":"db0"},"regions":{"node":"db0","broadcast":true},` +
		`"order_items":{"group":"orders","parent":"orders","key":"order_id","key_kind":"integer","id":"id","id_kind":"integer","gene":true},` +
		`"orders":{"group":"orders","key":"user_id","key_kind":"integer","id":"id","id_kind":"integer","gene":true}}}`
	ctx, cfg := t.Context(), testdb.SQLite.Config(t, 2, 2)
	created := must(testdb.Open(t, repo.Open, cfg).Order.Create(42).SetAmount(1).Save(ctx))
	must(testdb.Connect(t, cfg.Nodes[0]).ExecContext(ctx, "UPDATE entshard_catalog SET document = ?", format1))
	r := must(repo.Open(ctx, cfg))
	defer r.Close()
	require.Equal(t, "order_items_0001", must(r.OrderItem.Locate(ctx, 1<<10|1022)).Table)
	require.NoError(t, r.Migrate(ctx))
	require.Equal(t, created.ID, must(r.Order.ListByUser(ctx, 42, "", 1)).Items[0].ID)
	requireVerified(t, cfg, nil)

	format2 := `{"format":2,"groups":{` +
		`"events":{"function":"single","shards":[{"node":"db1","suffix":"guard2x0"}],"owners":[0],"standby":["db0","db1"],"parts":[` +
		`{"number":1,"from":1704038400000000,"to":1706716800000000,"shards":[{"node":"db0","suffix":"202401"}]},` +
		`{"number":0,"from":1706716800000000,"to":1709222400000000,"shards":[{"node":"db1","suffix":"202402"}]}]}},` +
		`"tables":{"events":{"type":"Event","group":"events","id":"id","id_kind":"integer","gene":true,"range":"at","unit":"month","zone":"+08:00",` +
		`"intake":{"floor":5000,"geneless":true}}}}`
	cfg = splitsConfig(t, testdb.SQLite, 2, typeConfigs{"Event": {Ranges: ranges{{From: "2024-01-01", To: "2024-03-01"}}}})
	testdb.Open(t, splits.Open, cfg)
	db := testdb.Connect(t, cfg.Nodes[0])
	must(db.ExecContext(ctx, "UPDATE entshard_catalog SET document = ?", format2))
	run(t, db, "INSERT INTO events_202401 (id, k, at) VALUES (4096, 1, '2024-01-20 00:00:00+00:00'), (%d, 2, '2024-01-20 00:00:00+00:00')", 1<<22+1<<10+1)
	later := must(splits.Open(ctx, cfg))
	defer later.Close()
	require.Len(t, must(later.Event.GetMany(ctx, 4096, 1<<22+1<<10+1)), 2)
	require.Equal(t, shardkit.Location{Slot: 0, Table: "events_202402", Node: "db1"}, must(later.Event.Locate(ctx, utc("2024-01-31T16:00:00Z"))))
}

func TestOneTableNeedsOnlyOrdinarySQL(t *testing.T) {
	ctx, cfg := t.Context(), testdb.MySQL.Config(t, 1, 1)
	proxy := testdb.Interpose(t, &cfg.Nodes[0])
	r := testdb.Open(t, zoo.Open, cfg)
	var builders []*zoo.SampleCreate
	for i := range 300 {
		builders = append(builders, r.Sample.Create("o").SetFolded([]string{"b", "A", "é", "B", "Z"}[i%5]))
	}
	must(r.Sample.CreateBulk(ctx, builders...))
	view := r.Sample.SortBy(zoo.SampleSortFolded)
	page := must(view.AdminPage(ctx, 239, 1))
	require.Equal(t, []string{"é", "Z"}, []string{*page.Items[0].Folded, *must(view.SeekPage(ctx, page.Next, 1)).Items[0].Folded})
	require.Empty(t, must(view.AdminPage(ctx, 300, 1)).Items)
	require.Len(t, lists.Collect(view.All(ctx)), 300)
	groups := must(aggregate.By(ctx, view, zoo.SampleFields.Folded, zoo.SampleFields.ID.Count()))
	require.Equal(t, []any{4, "A", 120, "é", "Z"}, []any{len(groups), groups[0].Key, groups[1].Value, groups[2].Key, groups[3].Key})
	require.NoError(t, r.Sample.Tx(ctx, "o", func(tx *zoo.Tx) error {
		_, err := tx.Sample.ByOwner("o").UpdateMany().SetFlag(true).Exec(ctx)
		return err
	}))

	sent := strings.ToUpper(proxy.Sent())
	require.Contains(t, sent, "CREATE TABLE `SAMPLES_0000`")
	for _, special := range []string{"GET_LOCK", "WEIGHT_STRING", "UNION", "READ ONLY", "ISOLATION LEVEL", "SAVEPOINT", "FORCE INDEX", "LOCK TABLES", "TRIGGER ", "GTID", "RENAME"} {
		require.False(t, strings.Contains(sent, special), special)
	}
}

func TestMigrateRefusesToHideExistingRows(t *testing.T) {
	for _, table := range []string{"orders", "orders_0001"} {
		ctx, cfg := t.Context(), testdb.SQLite.Config(t, 2, 2)
		must(testdb.Connect(t, cfg.Nodes[1]).ExecContext(ctx, "CREATE TABLE "+table+" AS SELECT 1 AS id"))
		r := must(repo.Open(ctx, cfg))
		err := r.Migrate(ctx)
		require.ErrorIs(t, err, shardkit.ErrSchemaMismatch)
		require.ErrorContains(t, err, "node db1 has rows in a table "+table)
		require.NoError(t, r.Close())
	}
}

func TestI3TwoProcessesShareNoID(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		cfg := s.Config(t, 1, 1)
		ids := make([][]int64, 2)
		var group errgroup.Group
		for i := range ids {
			r := testdb.Open(t, repo.Open, cfg)
			group.Go(func() error {
				for range 20_000 {
					ids[i] = append(ids[i], must(r.Order.NewID(t.Context(), 7)))
				}
				return nil
			})
		}
		require.NoError(t, group.Wait())
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(slices.Concat(ids...)))), 40_000)
	})
}
