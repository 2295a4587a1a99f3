// Package routing turns the catalog into routes, and a statement into the tables that it must reach.
package routing

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/catalog"
	"github.com/entshard/entshard/shardkit/internal/model"
	"github.com/entshard/entshard/shardkit/internal/node"
	"github.com/entshard/entshard/shardkit/internal/order"
	"github.com/entshard/entshard/shardkit/internal/slot"
	"github.com/entshard/entshard/shardkit/internal/sqltext"
)

// Routes are the routes of one catalog version, by logical table. They never change.
type Routes map[string]*Route

// A Route leads to the rows of one type.
type Route struct {
	*model.Type
	// Err says why the type cannot be used yet. Nothing below is set with it.
	Err     error
	Tables  []*Table
	Columns order.Columns
	// ReadsPrepared says that whole rows must come in binary. As text, MySQL cuts a FLOAT to six digits.
	ReadsPrepared bool
	// Copies are the other nodes that have a broadcast table.
	Copies node.Nodes

	all    Routes
	group  string
	owners []int
	// byID is nil where the ID does not tell the slot.
	byKey, byID slot.Func
	sorts       []sortOrError
}

type sortOrError struct {
	*order.Sort
	err error
}

// A Table is a physical table.
type Table struct {
	Node *node.Node
	Name string
	// Index is the place in Route.Tables, which a parent's and a child's table share.
	Index int
	// Traced is the name alone in a list, made once for node.Statement.
	Traced []string
	quoted string
	all    Routes
}

// An Inspector returns the real columns of a type, from one of its physical tables.
type Inspector func(ctx context.Context, t *model.Type, table *Table) (order.Columns, error)

// Build returns the routes of a schema under a catalog.
func Build(ctx context.Context, c *catalog.Catalog, schema *model.Schema, nodes node.Nodes, inspect Inspector) (Routes, error) {
	if err := c.Check(schema); err != nil {
		return nil, err
	}
	routes := make(Routes, len(schema.Types))
	for _, t := range schema.Types {
		r := &Route{Type: t, all: routes, group: c.Tables[t.Table].Group}
		for i, shard := range c.Shards(t.Table) {
			name := shard.Name(t.Table)
			r.Tables = append(r.Tables, &Table{Node: nodes.Named(shard.Node), Name: name, Index: i, Traced: []string{name}, quoted: sqltext.Quote(name), all: routes})
		}
		for _, name := range c.Copies(t.Table) {
			r.Copies = append(r.Copies, nodes.Named(name))
		}
		if r.group != "" {
			r.owners = c.Groups[r.group].Owners
			r.byKey, r.byID = slotFuncs(schema, t, c.Groups[r.group])
		}
		routes[t.Table] = r
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(len(nodes))
	for _, r := range routes {
		group.Go(func() error { return r.learnColumns(ctx, inspect) })
	}
	return routes, group.Wait()
}

func slotFuncs(schema *model.Schema, t *model.Type, group catalog.Group) (byKey, byID slot.Func) {
	slots := len(group.Owners)
	switch {
	case t.Parent != "":
		_, byKey = slotFuncs(schema, schema.Type(t.Parent), group)
	case group.Function == catalog.Modulo:
		byKey = slot.Modulo(slots)
	case group.Function == catalog.Gene:
		byKey = slot.Gene(t.Key.Kind, slots)
	default:
		byKey = slot.Hash(t.Key.Kind, slots)
	}
	switch {
	case t.Key == t.ID:
		return byKey, byKey
	case t.Gene:
		return byKey, slot.Gene(t.ID.Kind, slots)
	}
	return byKey, nil
}

func (r *Route) learnColumns(ctx context.Context, inspect Inspector) (err error) {
	if len(r.Tables) > 0 {
		if r.Columns, err = inspect(ctx, r.Type, r.Tables[0]); err != nil {
			return err
		}
	}
	if len(r.Columns) == 0 {
		r.Err = fmt.Errorf("%w: %s has no table yet; call Migrate", shardkit.ErrNotMigrated, r.Name)
		return nil
	}
	if key := r.Columns.Named(r.Key.Name); key != nil && r.Key.Kind == model.String && !key.Exact() {
		return fmt.Errorf("%w: the shard key %s.%s has the collation %s, under which different strings are equal; give it utf8mb4_bin",
			shardkit.ErrSchemaMismatch, r.Name, key.Name, key.Collation)
	}
	for _, c := range r.Columns {
		r.ReadsPrepared = r.ReadsPrepared || c.Kind == order.Float && strings.HasPrefix(c.Type, "float")
	}
	for _, declared := range r.Sorts {
		sort, err := order.NewSort(r.Type, declared.Terms, r.Columns)
		if errors.Is(err, shardkit.ErrInvalidArgument) {
			r.Err = fmt.Errorf("%w: the table of %s lacks a column of its sort %q; call Migrate", shardkit.ErrNotMigrated, r.Name, declared.Name)
		}
		r.sorts = append(r.sorts, sortOrError{sort, err})
	}
	return nil
}

// Sort returns a declared sort.
func (r *Route) Sort(i int) (*order.Sort, error) {
	if i < 0 || i >= len(r.sorts) {
		return nil, fmt.Errorf("%w: %s has no sort number %d", shardkit.ErrInvalidArgument, r.Name, i)
	}
	return r.sorts[i].Sort, r.sorts[i].err
}

// Slots returns the number of slots.
func (r *Route) Slots() int { return len(r.owners) }

// Owner returns the table that holds a slot.
func (r *Route) Owner(slot int) *Table { return r.Tables[r.owners[slot]] }

// SlotOfKey returns the slot in which a row with this key is stored.
func (r *Route) SlotOfKey(key any) (int, error) {
	found, ok := r.byKey(key)
	switch {
	case !ok:
		return 0, fmt.Errorf("%w: the shard key %s.%s must give the database a value of kind %s, and this %T does not", shardkit.ErrInvalidArgument, r.Name, r.Key.Field, r.Key.Kind, key)
	case found == slot.None:
		return 0, fmt.Errorf("%w: %s.%s is %v, which is not a gene ID", shardkit.ErrInvalidArgument, r.Name, r.Key.Field, key)
	}
	return found, nil
}

// Carries reports whether an ID leads to the slot.
func (r *Route) Carries(id any, slot int) bool {
	found, ok := r.byID(id)
	return ok && found == slot
}

// Sharded reports whether a logical table is known and sharded.
func (rs Routes) Sharded(table string) bool { return rs[table] != nil && rs[table].Sharded() }

// Sibling returns the quoted name of a sharded logical table in this table's shard.
func (t *Table) Sibling(table string) string { return t.all[table].Tables[t.Index].quoted }
