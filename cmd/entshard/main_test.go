package main

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/entshard/entshard/repo"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/operator"
	splits "github.com/entshard/entshard/tests/splits/repo"
	"github.com/entshard/entshard/tests/testdb"
	zoo "github.com/entshard/entshard/tests/zoo/repo"
)

const (
	shopSchema = "--schema=../../repo/schema.json"
	asCommand  = "ENTSHARD_TEST_AS_COMMAND"
)

// TestMain lets a test run the command, or an application, as a process of its own.
func TestMain(m *testing.M) {
	var index, seeded int
	if _, err := fmt.Sscan(os.Getenv(asApp), &index, &seeded); err == nil {
		if err := runApp(context.Background(), os.Args[1], index, seeded); err != nil {
			panic(err)
		}
		return
	}
	if os.Getenv(asCommand) != "" {
		stderr := &tripwire{Writer: os.Stderr}
		_, _ = fmt.Sscanf(os.Getenv(signalAt), "%d %d %q", &stderr.signal, &stderr.delay, &stderr.step) // it may be unset
		os.Exit(run(context.Background(), os.Args[1:], os.Stdout, stderr))
	}
	m.Run()
}

// A shell runs the command on one cluster.
type shell struct {
	t    testing.TB
	cfg  shardkit.Config
	path string
}

func onServers(t *testing.T, test func(*testing.T, testdb.Server)) {
	testdb.On(t, test, testdb.MySQL, testdb.MariaDB)
}

func newShell(t *testing.T, s testdb.Server, nodes int, settings string) shell {
	sh := shell{t: t, path: filepath.Join(t.TempDir(), "shards.yaml")}
	text := settings + "\nnodes:\n"
	for _, n := range s.Config(t, nodes, 0).Nodes {
		text += fmt.Sprintf("  - {name: %s, dsn: %q}\n", n.Name, n.DSN)
	}
	require.NoError(t, os.WriteFile(sh.path, []byte(text), 0o600))
	var err error
	sh.cfg, err = shardkit.LoadConfig(sh.path)
	require.NoError(t, err)
	return sh
}

// run requires an exit code, and returns all output with single spaces.
func (sh shell) run(code int, args ...string) string {
	sh.t.Helper()
	var out strings.Builder
	require.Equal(sh.t, code, run(sh.t.Context(), append(args, "--config", sh.path), &out, &out), out.String())
	return strings.Join(strings.Fields(out.String()), " ")
}

func decoded[V any](sh shell, code int, args ...string) (value V) {
	sh.t.Helper()
	var out, diagnostics strings.Builder
	require.Equal(sh.t, code, run(sh.t.Context(), append(args, "--json", "--config", sh.path), &out, &diagnostics), diagnostics.String())
	require.NoError(sh.t, json.Unmarshal([]byte(out.String()), &value), out.String())
	return value
}

func (sh shell) process(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(sh.t.Context(), os.Args[0], append(args, "--config", sh.path)...)
	cmd.Env = append(os.Environ(), asCommand+"=1")
	return cmd
}

func (sh shell) sql(node int, statements ...string) {
	sh.t.Helper()
	db := testdb.Connect(sh.t, sh.cfg.Nodes[node])
	for _, statement := range statements {
		_, err := db.ExecContext(sh.t.Context(), statement)
		require.NoError(sh.t, err)
	}
}

func count(t testing.TB, dbs []*sql.DB, query string) (total int) {
	for _, db := range dbs {
		var n int
		require.NoError(t, db.QueryRowContext(t.Context(), query).Scan(&n))
		total += n
	}
	return total
}

// editedSchema returns the flag for the shop's schema with one change.
func editedSchema(t *testing.T, from, to string) string {
	original, err := os.ReadFile("../../repo/schema.json")
	require.NoError(t, err)
	require.Contains(t, string(original), from)
	path := filepath.Join(t.TempDir(), "schema.json")
	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(original), from, to, 1)), 0o600))
	return "--schema=" + path
}

func TestAMigrationKilledHalfwayFinishes(t *testing.T) {
	sh := newShell(t, testdb.MySQL, 4, "tables: 128")
	var dbs []*sql.DB
	for _, n := range sh.cfg.Nodes {
		dbs = append(dbs, testdb.Connect(t, n))
	}
	const inOrders = " WHERE table_schema = DATABASE() AND table_name LIKE 'order%'"
	killAt := func(half int, query, schema string) {
		cmd := sh.process("migrate", "--execute", schema)
		require.NoError(t, cmd.Start())
		require.Eventually(t, func() bool { return count(t, dbs, query) >= half }, 2*time.Minute, 5*time.Millisecond)
		require.NoError(t, cmd.Process.Kill())
		require.Error(t, cmd.Wait())
		require.Less(t, count(t, dbs, query), 2*half, "the kill came too late to show anything")

		// Several processes take it up at once.
		var group sync.WaitGroup
		outputs, errs := make([][]byte, 3), make([]error, 3)
		for i := range errs {
			group.Go(func() { outputs[i], errs[i] = sh.process("migrate", "--execute", schema).CombinedOutput() })
		}
		group.Wait()
		require.NoError(t, errors.Join(errs...), "%s", outputs)
		require.NotContains(t, string(bytes.Join(outputs, nil)), "Drifted")
		require.Equal(t, 2*half, count(t, dbs, query))
		require.Equal(t, "Nothing to do.", sh.run(exitOK, "migrate", schema))
	}
	killAt(128, "SELECT COUNT(*) FROM information_schema.tables"+inOrders, shopSchema)
	killAt(64, "SELECT COUNT(*) FROM information_schema.columns"+inOrders+" AND column_name = 'coupon'",
		editedSchema(t, `{"Name":"note",`, `{"Name":"coupon","Type":7,"Nullable":true},{"Name":"note",`))
}

func TestThePlanComesFirstAndMatchesTheRepositories(t *testing.T) {
	onServers(t, func(t *testing.T, s testdb.Server) {
		sh := newShell(t, s, 2, "tables: 8")
		plan := sh.run(exitOK, "migrate", shopSchema)
		require.Contains(t, plan, "new Order db0.orders_0000 and 7 more tables")
		require.Equal(t, 1, strings.Count(plan, "CREATE TABLE `orders_"))
		require.Contains(t, sh.run(exitFailed, "status"), "no catalog")

		// schema.json says what ent's own tables say, for every kind of column.
		sh = newShell(t, s, 1, "")
		testdb.Open(t, zoo.Open, sh.cfg)
		require.Equal(t, operator.Migration{}, decoded[operator.Migration](sh, exitOK, "migrate", "--schema=../../tests/zoo/repo/schema.json"))
	})
}

func TestMigrateReportsDriftAndDropsNothingUnlessTold(t *testing.T) {
	onServers(t, func(t *testing.T, s testdb.Server) {
		sh := newShell(t, s, 2, "tables: 4")
		migrate := func(code int, flags ...string) string {
			return sh.run(code, append([]string{"migrate", shopSchema}, flags...)...)
		}
		require.Contains(t, migrate(exitOK, "--execute"), "changing tables: ")
		sh.sql(1, "ALTER TABLE orders_0001 ADD COLUMN memo TEXT, DROP COLUMN note", "ALTER TABLE orders_0003 MODIFY amount DECIMAL(20, 2) NOT NULL")
		for _, want := range []string{"db1.orders_0001 lacks the column note", "db1.orders_0001 has the extra column memo (--drop mends it)", "db1.orders_0003 has the column amount as decimal(20,2) (--drop"} {
			require.Contains(t, migrate(exitDiffers), want)
		}
		require.Contains(t, sh.run(exitDiffers, "verify"), "db1.orders_0001 the table has other columns")
		migrate(exitDiffers, "--execute")
		sh.sql(1, "SELECT memo, note FROM orders_0001")
		require.NotContains(t, migrate(exitDiffers), "lacks")
		migrate(exitOK, "--execute", "--accept")
		sh.run(exitOK, "verify")
		migrate(exitOK, "--execute", "--drop")
		require.Equal(t, "Nothing to do.", migrate(exitOK))
		sh.run(exitOK, "verify")

		// A field that leaves the schema is no drift.
		require.Contains(t, sh.run(exitOK, "migrate", "--execute", editedSchema(t, `{"Name":"note",`, `{"Name":"remark",`)), "has the extra column note (--drop mends it)")
		sh.sql(0, "SELECT note, remark FROM orders_0000", "DROP TABLE order_items_0002")
		require.Contains(t, migrate(exitFailed, "--execute"), "db0.order_items_0002 has vanished")
		migrate(exitOK, "--execute", "--recreate")
	})
}

func TestStatusExplainAndVerify(t *testing.T) {
	onServers(t, func(t *testing.T, s testdb.Server) {
		ctx, sh := t.Context(), newShell(t, s, 2, "tables: 4")
		r := testdb.Open(t, repo.Open, sh.cfg)
		var builders []*repo.OrderCreate
		for i := range int64(400) {
			builders = append(builders, r.Order.Create(max(i-257, 42)).SetAmount(1))
		}
		orders, err := r.Order.CreateBulk(ctx, builders...)
		require.NoError(t, errors.Join(err, r.Region.Create().SetName("north").Exec(ctx), r.Region.Create().SetName("south").Exec(ctx)))

		var reading sync.WaitGroup
		busy, stop := context.WithCancel(ctx)
		reading.Go(func() {
			for busy.Err() == nil {
				_, _ = r.Order.ListByUser(ctx, 42, "", 10)
			}
		})
		status := decoded[operator.Status](sh, exitOK, "status", "Order", "--sample=300ms").Types[0]
		stop()
		reading.Wait()
		require.Equal(t, int64(400), status.Rows)
		require.Equal(t, operator.HeavyKey{Key: "42", Rows: 300, Node: "db1", Table: "orders_0003"}, status.Heaviest[0])
		require.InDelta(t, 3.25, status.Skew, 0.2)
		require.Positive(t, status.Tables[3].Bytes)
		require.Equal(t, []bool{false, s == testdb.MySQL}, []bool{status.Tables[0].Hot, status.Tables[3].Hot}, "MariaDB has performance_schema off")
		require.Regexp(t, `db1.orders_0003 256 slots \d+ KiB 3\d\d rows █{20} Heaviest keys: 42 300 rows 75.0%`, sh.run(exitOK, "status", "--sample=0"))

		require.Contains(t, sh.run(exitOK, "explain", "orders", "--key", "42"), "node db1 table orders_0003 slot 991")
		id := fmt.Sprint(orders[0].ID)
		explained := decoded[operator.Explanation](sh, exitOK, "explain", "Order", "--id", id)
		require.Equal(t, []any{"orders_0003", 991, true}, []any{explained.Places[0].Table, explained.Decoded.Gene, *explained.Found})
		require.WithinDuration(t, time.Now(), explained.Decoded.Time, time.Minute)
		require.Contains(t, sh.run(exitFailed, "explain", "Order", "--key", "x"), "takes a whole number")
		require.Contains(t, decoded[map[string]string](sh, exitFailed, "explain", "Ordr")["error"], "it has Merchant, OrderItem, Order, Region")
		var completion strings.Builder
		require.Equal(t, exitOK, run(ctx, []string{"__complete", "explain", "--config", sh.path, ""}, &completion, io.Discard))
		require.Contains(t, completion.String(), "OrderItem\n")

		require.Contains(t, sh.run(exitOK, "verify"), "1,202 rows read, 0 faults.")
		sh.sql(1, "INSERT INTO orders_0001 SELECT * FROM orders_0003 WHERE id = "+id, "DELETE FROM orders_0003 WHERE id = "+id,
			"INSERT INTO orders_0003 (id, user_id, amount, created_at) VALUES (5, 42, 1, NOW())",
			"UPDATE regions SET tax_rate = 1 WHERE id = 1", "DELETE FROM regions WHERE id = 2", "INSERT INTO regions (id, name) VALUES (3, 'east')")
		found := sh.run(exitDiffers, "verify")
		for _, want := range []string{"db1.orders_0001 the row " + id + " belongs in db1.orders_0003", "the row 5 has an ID that does not carry its slot",
			"db1.regions the row 1 differs", "the row 2 is missing", "the row 3 is not in the original", "5 faults."} {
			require.Contains(t, found, want)
		}
		testdb.Interpose(t, &sh.cfg.Nodes[1]).Break(&testdb.Fault{})
		require.NoError(t, os.WriteFile(sh.path, fmt.Appendf(nil, "nodes: [{name: db1, dsn: %q}]", sh.cfg.Nodes[1].DSN), 0o600))
		require.Contains(t, sh.run(exitFailed, "verify"), "node db1: connect: it is unavailable")
	})
}

func TestCommandsOnEveryStrategy(t *testing.T) {
	ctx, sh := t.Context(), newShell(t, testdb.MySQL, 2, `types:
  Invoice: {ranges: [{from: 0, to: 1_000}, {from: 1000, nodes: [db1]}]}
  Visit: {ranges: [{from: 2024-01-01, to: 2024-03-01}]}
  Note: {dedicated: [db1]}`)
	sh.run(exitOK, "migrate", "--execute", "--schema=../../tests/splits/repo/schema.json")
	parcel, err := testdb.Open(t, splits.Open, sh.cfg).Parcel.Create("de", 1).Save(ctx)
	require.NoError(t, err)
	for command, want := range map[string]string{
		"assign Note 7 --node db1":                     "node db1 table notes_0002 slot 768",
		"explain Invoice --key 5000":                   "node db1 table invoices_0001 slot 1 [1000, …)",
		"explain Visit --key 42":                       "table visits_202401 slot 31 [2024-01-01, 2024-02-01) node db1 table visits_202402 slot 95",
		"explain Visit --key 42 --key 2024-02-01":      "New_York node db1 table visits_202402",
		"explain Ticket --key 1230042":                 "slot 42",
		"explain Member --key abc":                     "slot 98",
		"explain Shelf":                                "node db0 table shelves",
		"explain Parcel --id " + fmt.Sprint(parcel.ID): "The row exists.",
		"status Visit --sample=0":                      "db1.visits_202402 [2024-02-01, 2024-03-01) 32 slots",
		"verify Note Visit":                            "0 faults",
	} {
		require.Contains(t, sh.run(exitOK, strings.Fields(command)...), want)
	}
	require.Contains(t, sh.run(exitFailed, "explain", "Invoice", "--key=-1"), "outside every range")
	require.Contains(t, sh.run(exitFailed, "explain", "Parcel", "--key=de", "--key=1"), "in the application's code")
	require.Contains(t, sh.run(exitFailed, "verify"), "Not checked: Parcel: IDs were checked, but not keys")
}

func TestCommandsOnTheEmbeddedStore(t *testing.T) {
	var out strings.Builder
	store := "--embedded=" + filepath.Join(t.TempDir(), "store")
	require.Equal(t, exitFailed, run(t.Context(), []string{"status", store}, &out, &out))
	for _, args := range [][]string{{"migrate", "--execute", shopSchema}, {"verify"}, {"status"}} {
		require.Equal(t, exitOK, run(t.Context(), append(args, store), &out, &out), out.String())
	}
	require.Regexp(t, `db3.orders_0015 +64 slots +\d+ KiB +0 rows`, out.String())
}
