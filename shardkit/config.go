package shardkit

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/entshard/entshard/idgen"
)

// Config names the databases, and says how to lay out types that have no tables yet. Once a type is
// migrated its layout is in the catalog, and no edit here moves a row.
type Config struct {
	Nodes []NodeConfig `yaml:"nodes"`
	// Tables is the number of physical tables per sharded type, over all nodes. The default is one
	// per node.
	Tables int `yaml:"tables"`
	// Types overrides Tables for a type and the types bound to it, by the type's Go name.
	Types map[string]TypeConfig `yaml:"types"`
}

// NodeConfig is one database.
type NodeConfig struct {
	// Name identifies the node in the catalog and in errors. It cannot change after Migrate.
	Name string `yaml:"name"`
	// DSN is in the form of github.com/go-sql-driver/mysql and must name a database. Its time zone,
	// character set, autocommit and parsing settings are replaced by the ones that entshard needs.
	DSN string `yaml:"dsn"`
	// MaxConns bounds the node's connection pool. The default is 32.
	MaxConns int `yaml:"max_conns"`
	// Store takes the place of DSN for a database that is not reached by one.
	Store Store `yaml:"-"`
}

// A Store opens a node's database. The packages embedded and shardmock provide one.
type Store interface {
	// Dialect returns dialect.MySQL or dialect.SQLite, of entgo.io/ent/dialect.
	Dialect() string
	// Open returns a pool, which the caller closes.
	Open() (*sql.DB, error)
}

// TypeConfig holds the settings of one sharded type.
type TypeConfig struct {
	Tables int `yaml:"tables"`
}

// String leaves out the DSN, so that printing a Config shows no password.
func (n NodeConfig) String() string { return n.Name }

// GoString leaves out the DSN too.
func (n NodeConfig) GoString() string { return fmt.Sprintf("shardkit.NodeConfig{Name: %q}", n.Name) }

// MarshalJSON leaves out the DSN too, as structured logs use it.
func (n NodeConfig) MarshalJSON() ([]byte, error) {
	return json.Marshal(map[string]any{"Name": n.Name, "MaxConns": n.MaxConns})
}

var nodeName = regexp.MustCompile(`^[^\pC\pZ:@]{1,64}$`)

// Validate reports the first setting that is wrong in itself. LoadConfig and Open call it.
func (c Config) Validate() error {
	if err := c.validate(); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalidConfig, err)
	}
	return nil
}

func (c Config) validate() error {
	if len(c.Nodes) == 0 {
		return errors.New("nodes: list at least one")
	}
	for i, n := range c.Nodes {
		switch {
		case !nodeName.MatchString(n.Name):
			return fmt.Errorf("nodes[%d].name: give 1 to 64 characters, with no space, ':' or '@'", i)
		case slices.ContainsFunc(c.Nodes[:i], func(other NodeConfig) bool { return other.Name == n.Name }):
			return fmt.Errorf("nodes[%d].name: %q stands twice", i, n.Name)
		case n.DSN == "" && n.Store == nil:
			return fmt.Errorf("node %s: dsn is missing", n.Name)
		case n.MaxConns < 0:
			return fmt.Errorf("node %s: max_conns is %d; give 1 or more", n.Name, n.MaxConns)
		}
	}
	if c.Tables < 0 || c.Tables > idgen.Genes {
		return fmt.Errorf("tables is %d; give 1 to %d", c.Tables, idgen.Genes)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Types)) {
		if tables := c.Types[name].Tables; tables < 1 || tables > idgen.Genes {
			return fmt.Errorf("types.%s.tables is %d; give 1 to %d", name, tables, idgen.Genes)
		}
	}
	return nil
}
