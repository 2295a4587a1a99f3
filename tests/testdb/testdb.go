// Package testdb gives tests and benchmarks fresh databases on each kind of server.
package testdb

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"
	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/embedded"
)

// A Server is a kind of database.
type Server struct {
	Name string
	// variable names the environment variable with the DSN. SQLite has none.
	variable string
}

// The servers.
var (
	MySQL   = Server{"mysql", "ENTSHARD_MYSQL_DSN"}
	MariaDB = Server{"mariadb", "ENTSHARD_MARIADB_DSN"}
	SQLite  = Server{Name: "sqlite"}
)

// Each runs the test on every server.
func Each(t *testing.T, test func(*testing.T, Server)) { On(t, test, MySQL, MariaDB, SQLite) }

// On runs the test on these servers.
func On(t *testing.T, test func(*testing.T, Server), servers ...Server) {
	t.Helper()
	for _, s := range servers {
		t.Run(s.Name, func(t *testing.T) {
			if s != SQLite {
				Need(t, s.variable, "tests on "+s.Name)
			}
			test(t, s)
		})
	}
}

var announced sync.Map

// Need returns an environment variable that a test cannot do without. If it is unset the test fails
// in CI, and is left out elsewhere.
func Need(t testing.TB, variable, what string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value != "" {
		return value
	}
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is not set, and CI leaves nothing out", variable)
	}
	notice := fmt.Sprintf("left out: %s, as %s is not set; see `make test` in the README", what, variable)
	if _, again := announced.LoadOrStore(variable, true); !again {
		announce(notice)
	}
	t.Skip(notice)
	return ""
}

// announce gets past go test, which hides the output of a package that passes.
func announce(notice string) {
	goStderr := fmt.Sprintf("/proc/%d/fd/2", os.Getppid())
	for _, path := range []string{goStderr, "/dev/tty"} {
		// A regular file has one write offset per opener, so the go command would write over the notice.
		if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
			continue
		}
		if out, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			dir, _ := os.Getwd()
			fmt.Fprintf(out, "%s: %s\n", filepath.Base(dir), notice)
			_ = out.Close()
			return
		}
	}
}

// Config returns a configuration of empty databases, which are dropped when the test ends.
func (s Server) Config(t testing.TB, nodes, tables int) shardkit.Config {
	t.Helper()
	cfg := shardkit.Config{Tables: tables}
	for i := range nodes {
		n := shardkit.NodeConfig{Name: fmt.Sprintf("db%d", i)}
		if s == SQLite {
			files, err := embedded.Config(t.TempDir())
			require.NoError(t, err)
			n.Store = files.Nodes[0].Store
		} else {
			n.DSN = s.database(t)
		}
		cfg.Nodes = append(cfg.Nodes, n)
	}
	return cfg
}

func (s Server) database(t testing.TB) (dsn string) {
	cfg, err := mysql.ParseDSN(Need(t, s.variable, "tests on "+s.Name))
	require.NoError(t, err)
	admin := Connect(t, shardkit.NodeConfig{DSN: cfg.FormatDSN()})
	admin.SetMaxIdleConns(0)
	cfg.DBName = "entshard_test_" + strings.ToLower(rand.Text()[:10])
	_, err = admin.ExecContext(t.Context(), "CREATE DATABASE "+cfg.DBName)
	require.NoError(t, err)
	t.Cleanup(func() {
		_, err := admin.ExecContext(context.Background(), "DROP DATABASE IF EXISTS "+cfg.DBName)
		require.NoError(t, err)
	})
	return cfg.FormatDSN()
}

// Connect opens a node's database directly, until the test ends.
func Connect(t testing.TB, n shardkit.NodeConfig) (db *sql.DB) {
	t.Helper()
	var err error
	if n.Store != nil {
		db, err = n.Store.Open()
	} else {
		separator := map[bool]string{false: "?", true: "&"}[strings.Contains(n.DSN, "?")]
		db, err = sql.Open("mysql", n.DSN+separator+"parseTime=true&clientFoundRows=true&time_zone=%27%2B00%3A00%27")
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

// Plain returns an ent driver on one empty database: the place for the unsharded oracle.
func (s Server) Plain(t testing.TB) *entsql.Driver {
	t.Helper()
	db := Connect(t, s.Config(t, 1, 1).Nodes[0])
	if s == SQLite {
		db.SetMaxOpenConns(1)
		return entsql.OpenDB(dialect.SQLite, db)
	}
	return entsql.OpenDB(dialect.MySQL, db)
}

// Open opens and migrates a generated repository, until the test ends.
func Open[R interface {
	Migrate(context.Context) error
	Close() error
}, O any](t testing.TB, open func(context.Context, shardkit.Config, ...O) (R, error), cfg shardkit.Config) R {
	t.Helper()
	r, err := open(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.Close() }) // some tests break a node for good
	require.NoError(t, r.Migrate(t.Context()))
	return r
}
