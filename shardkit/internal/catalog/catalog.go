// Package catalog keeps the truth about where rows live: key → slot → table → node. It is one
// versioned JSON document on one node, and a stored format.
package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/entshard/entshard/idgen"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/model"
)

const (
	format       = 1
	maxTableName = 64
)

// Function is the way from a key to a slot.
type Function string

// The slot functions.
const (
	Hash   Function = "hash"
	Modulo Function = "modulo"
	// Gene is for a type keyed by its own gene ID.
	Gene Function = "gene"
)

// A Catalog is one version of the document. Version 0 is the empty one before any migration.
type Catalog struct {
	Format  int   `json:"format"`
	Version int64 `json:"-"`
	// Groups are by the logical table of their root type, and Tables by their own.
	Groups map[string]Group `json:"groups"`
	Tables map[string]Table `json:"tables"`
}

// A Group is the layout that a sharded type shares with the types bound to it.
type Group struct {
	Function Function `json:"function"`
	Shards   []Shard  `json:"shards"`
	// Owners has, for each slot, an index into Shards.
	Owners []int `json:"owners"`
}

// A Shard is one physical table of each type in a group.
type Shard struct {
	Node   string `json:"node"`
	Suffix string `json:"suffix"`
}

// Name returns the physical name of a logical table in this shard.
func (s Shard) Name(table string) string {
	if s.Suffix == "" {
		return table
	}
	return table + "_" + s.Suffix
}

// A Table describes a logical table: in a group if it is sharded, or else on one node.
type Table struct {
	Node string `json:"node,omitempty"`
	Sharding
}

// Sharding is what cannot change about a type once it has rows. It is zero for a plain one.
type Sharding struct {
	Group   string     `json:"group,omitempty"`
	Parent  string     `json:"parent,omitempty"`
	Key     string     `json:"key,omitempty"`
	KeyKind model.Kind `json:"key_kind,omitempty"`
	ID      string     `json:"id,omitempty"`
	IDKind  model.Kind `json:"id_kind,omitempty"`
	Gene    bool       `json:"gene,omitempty"`
	// Broadcast says that every other node has a copy of the table.
	Broadcast bool `json:"broadcast,omitempty"`
}

func (s Sharding) String() string {
	if s.Broadcast {
		return "broadcast"
	}
	if s.Group == "" {
		return "not sharded"
	}
	text := fmt.Sprintf("sharded by %s (%s) with the ID %s (%s, gene: %t)", s.Key, s.KeyKind, s.ID, s.IDKind, s.Gene)
	if s.Parent != "" {
		text += ", bound to " + s.Parent
	}
	return text
}

func shardingOf(schema *model.Schema, t *model.Type) Sharding {
	if !t.Sharded() {
		return Sharding{Broadcast: t.Broadcast}
	}
	return Sharding{Group: schema.Root(t).Table, Parent: t.Parent, Key: t.Key.Name, KeyKind: t.Key.Kind, ID: t.ID.Name, IDKind: t.ID.Kind, Gene: t.Gene}
}

func functionOf(root *model.Type) (f Function, slots int) {
	switch {
	case root.Modulo > 0:
		return Modulo, root.Modulo
	case root.Gene && root.Key == root.ID:
		return Gene, idgen.Genes
	}
	return Hash, idgen.Genes
}

// Shards returns the physical tables of a logical table. An unsharded one has a single shard.
func (c *Catalog) Shards(table string) []Shard {
	t, known := c.Tables[table]
	if known && t.Group == "" {
		return []Shard{{Node: t.Node}}
	}
	return c.Groups[t.Group].Shards
}

// Copies returns the nodes with a copy of a broadcast table, beside the one that has the original.
func (c *Catalog) Copies(table string) []string {
	if t := c.Tables[table]; t.Broadcast {
		return slices.DeleteFunc(c.Nodes(), func(name string) bool { return name == t.Node })
	}
	return nil
}

// Nodes returns the names of the nodes that hold tables, sorted.
func (c *Catalog) Nodes() []string {
	names := map[string]bool{}
	for table := range c.Tables {
		for _, shard := range c.Shards(table) {
			names[shard.Node] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Check refuses a schema that would look for stored rows in the wrong place.
func (c *Catalog) Check(schema *model.Schema) error {
	for _, t := range schema.Types {
		stored, known := c.Tables[t.Table]
		if wanted := shardingOf(schema, t); known && stored.Sharding != wanted {
			return fmt.Errorf("%w: in the schema %s is %s, but its table %s is %s", shardkit.ErrSchemaMismatch, t.Name, wanted, t.Table, stored.Sharding)
		}
		group, isRoot := c.Groups[t.Table]
		if function, slots := functionOf(t); isRoot && (group.Function != function || len(group.Owners) != slots) {
			return fmt.Errorf("%w: in the schema %s has %d slots by %s, but its rows were placed in %d slots by %s",
				shardkit.ErrSchemaMismatch, t.Name, slots, function, len(group.Owners), group.Function)
		}
	}
	return nil
}

// Extend returns the next version, with a layout for each type that has none, and those types. What
// is laid out already stays as it is, whatever the config says now.
func (c *Catalog) Extend(schema *model.Schema, cfg shardkit.Config, home string) (*Catalog, []*model.Type, error) {
	next := &Catalog{Format: format, Version: c.Version + 1, Groups: map[string]Group{}, Tables: map[string]Table{}}
	maps.Copy(next.Groups, c.Groups)
	maps.Copy(next.Tables, c.Tables)
	var added []*model.Type
	for _, t := range schema.Types {
		if _, known := c.Tables[t.Table]; known {
			continue
		}
		added = append(added, t)
		if !t.Sharded() {
			next.Tables[t.Table] = Table{Node: home, Sharding: shardingOf(schema, t)}
			continue
		}
		root := schema.Root(t)
		if _, known := next.Groups[root.Table]; !known {
			group, err := layOut(root, cfg)
			if err != nil {
				return nil, nil, err
			}
			next.Groups[root.Table] = group
		}
		next.Tables[t.Table] = Table{Sharding: shardingOf(schema, t)}
		if name := next.Shards(t.Table)[0].Name(t.Table); len(name) > maxTableName {
			return nil, nil, fmt.Errorf("%w: %s: the table name %s is over %d characters; shorten it with entsql.Table", shardkit.ErrUnsupported, t.Name, name, maxTableName)
		}
	}
	return next, added, nil
}

func layOut(root *model.Type, cfg shardkit.Config) (Group, error) {
	function, slots := functionOf(root)
	tables := cmp.Or(cfg.Types[root.Name].Tables, cfg.Tables, len(cfg.Nodes))
	if tables > slots {
		return Group{}, fmt.Errorf("%w: %s would have %d tables, but it has only %d slots", shardkit.ErrInvalidConfig, root.Name, tables, slots)
	}
	group := Group{Function: function, Shards: make([]Shard, tables), Owners: make([]int, slots)}
	for i := range group.Shards {
		group.Shards[i] = Shard{Node: cfg.Nodes[i%len(cfg.Nodes)].Name, Suffix: fmt.Sprintf("%04d", i)}
	}
	for slot := range group.Owners {
		group.Owners[slot] = slot % tables
	}
	return group, nil
}
