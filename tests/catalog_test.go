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
	"github.com/entshard/entshard/tests/testdb"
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
		"app:hunter2@tcp(" + closed + ")/shop":                "node db7: connect: dial tcp " + closed,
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
	require.NoError(t, db.QueryRowContext(ctx, "SELECT document FROM entshard_catalog").Scan(&original))
	for _, c := range []struct {
		from, to string
		kind     error
		cause    string
	}{
		{`"key":"user_id"`, `"key":"merchant_id"`, shardkit.ErrSchemaMismatch, "Order is sharded by user_id"},
		{`"function":"hash"`, `"function":"modulo"`, shardkit.ErrSchemaMismatch, "placed in 1024 slots by modulo"},
		{`"format":1`, `"format":99`, shardkit.ErrUnsupported, "upgrade entshard"},
	} {
		require.Contains(t, original, c.from)
		must(db.ExecContext(ctx, "UPDATE entshard_catalog SET document = ?", strings.Replace(original, c.from, c.to, 1)))
		requireRefused(t, cfg, c.kind, c.cause)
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
