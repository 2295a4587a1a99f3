// Package routing turns the catalog into routes, and a statement into the tables that it must reach.
package routing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/entshard/entshard/idgen"
	"github.com/entshard/entshard/internal/model"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/catalog"
	"github.com/entshard/entshard/shardkit/internal/directory"
	"github.com/entshard/entshard/shardkit/internal/node"
	"github.com/entshard/entshard/shardkit/internal/order"
	"github.com/entshard/entshard/shardkit/internal/sqltext"
)

// Routes are the routes of one catalog version, by logical table. They never change.
type Routes map[string]*Route

// A Route leads to the rows of one type.
type Route struct {
	*model.Type
	// Err says why the type cannot be used yet. What follows may then be incomplete.
	Err error
	// Tables are those of each part in order, if there are parts, and then the guard's.
	Tables  []*Table
	Columns order.Columns
	// ReadsPrepared says that whole rows must come in binary. As text, MySQL cuts a FLOAT to six digits.
	ReadsPrepared bool
	// Copies are the other nodes that have a broadcast table.
	Copies node.Nodes
	// Placed is the type's Placing, made once.
	Placed []model.Column
	// Fixed are those and all other columns that lead to a row's table, and so cannot change.
	Fixed []model.Column
	// Since is the latest of its tables'.
	Since int64
	// Indexes are all of the type's, and Kept those that its writes must keep.
	Indexes, Kept []*Index
	// Dependents are the types bound to this one through which a delete may reach a kept index.
	Dependents []*Route
	// IDs is the layout of the IDs.
	IDs idgen.Layout
	// Spares is for package read.
	Spares sync.Pool

	built        time.Time
	weighs       bool
	all          Routes
	root, parent *Route
	group        catalog.Group
	// partAt has, for each part's number, its index in the group.
	partAt    []int
	directory *directory.Directory
	heritage  heritage
	sorts     []sortOrError
	hints     atomic.Pointer[hints]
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
	// Part is nil for a guard, and where the type has no ranges.
	Part *catalog.Part
	// Guard says that the table stands for all that lies outside the known parts, and is empty.
	Guard bool
	// Since is the catalog's version in which the table last gave or took slots.
	Since int64
	// Owned, unless empty, is the condition that leaves out the rows of slots that it has given away.
	Owned string
	// Routes are those that the table belongs to.
	Routes Routes

	quoted string
	strays bool
}

// An Inspector returns the real columns of a type, from one of its physical tables.
type Inspector func(ctx context.Context, r *Route, table *Table) (order.Columns, error)

// Inspect asks the database.
func Inspect(ctx context.Context, r *Route, table *Table) (order.Columns, error) {
	return order.Inspect(ctx, table.Node, table.Name, r.Weighs())
}

// Weighs reports whether the type's text is compared outside the database. One table orders its rows by itself.
func (r *Route) Weighs() bool { return len(r.Tables) > 1 || r.weighs }

// Build returns the routes of a schema under a catalog. With no home, a directory gives each key its default.
func Build(ctx context.Context, c *catalog.Catalog, schema *model.Schema, nodes node.Nodes, home *node.Node, inspect Inspector) (Routes, error) {
	routes, err := BuildDespiteOutages(ctx, c, schema, nodes, home, inspect)
	return routes, cmp.Or(err, routes.Outage())
}

// Outage returns the error of a type whose nodes were all unavailable, or nil.
func (rs Routes) Outage() error {
	for _, r := range rs {
		if errors.Is(r.Err, shardkit.ErrUnavailable) {
			return r.Err
		}
	}
	return nil
}

// BuildDespiteOutages is Build that leaves an Outage to the types that it concerns.
func BuildDespiteOutages(ctx context.Context, c *catalog.Catalog, schema *model.Schema, nodes node.Nodes, home *node.Node, inspect Inspector) (Routes, error) {
	if err := c.Check(schema); err != nil {
		return nil, err
	}
	schema = schema.With(c.IndexList())
	routes := make(Routes, len(schema.Types))
	for _, t := range schema.ParentsFirst() {
		stored := c.Tables[t.Table]
		r := &Route{Type: c.Describe(t), Placed: t.Placing(), built: time.Now(), all: routes, parent: routes[t.Parent], group: c.Groups[stored.Group]}
		routes[t.Table] = r
		r.root = routes[schema.Root(t).Table]
		r.IDs, r.heritage = r.root.IDLayout(), heritageOf(r, stored.Intake)
		r.Fixed = slices.Concat(r.Placed, []model.Column{t.ID, t.Number, {Name: model.SlotColumn}})
		r.lay(c.Shards(t.Table), nodes)
		for _, name := range c.Copies(t.Table) {
			r.Copies = append(r.Copies, nodes.Named(name))
		}
		if t.Slotting.Function == model.Directory && home != nil {
			r.directory = directory.New(t, home)
		}
		if stored.Pending() {
			r.Err = fmt.Errorf("%w: the rows of %s are still being adopted or imported; let Migrate finish", shardkit.ErrNotMigrated, r.Name)
		}
	}
	routes.attach(c)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(len(nodes))
	for _, r := range routes {
		group.Go(func() error { return r.learnColumns(ctx, inspect, c.Move) })
	}
	err := group.Wait()
	for _, ix := range routes.Indexes() {
		ix.check()
	}
	for _, t := range schema.ParentsFirst() {
		if r := routes[t.Table]; r.Err == nil && r.parent != nil {
			r.Err = r.parent.Err
		}
	}
	return routes, err
}

func (r *Route) lay(shards []catalog.Shard, nodes node.Nodes) {
	parts := r.group.Parts
	for i, shard := range shards {
		name := shard.Name(r.Table)
		table := &Table{Node: nodes.Named(shard.Node), Name: name, Index: i, Traced: []string{name}, Since: shard.Since, Routes: r.all, quoted: sqltext.Quote(name), strays: shard.Strays}
		r.Since = max(r.Since, shard.Since)
		if len(parts) > 0 {
			if table.Guard = i/r.lanes() == len(parts); !table.Guard {
				table.Part = &parts[i/r.lanes()]
			}
		}
		r.Tables = append(r.Tables, table)
	}
	r.partAt = make([]int, len(parts))
	for i, part := range parts {
		r.partAt[part.Number] = i
	}
}

// lanes returns the number of tables in each part.
func (r *Route) lanes() int { return len(r.group.Shards) }

func (r *Route) learnColumns(ctx context.Context, inspect Inspector, move *catalog.Move) (err error) {
	for _, n := range r.Nodes() {
		table := r.Tables[slices.IndexFunc(r.Tables, func(t *Table) bool { return t.Node == n })]
		if r.Columns, err = inspect(ctx, r, table); !errors.Is(err, shardkit.ErrUnavailable) {
			break
		}
	}
	if errors.Is(err, shardkit.ErrUnavailable) {
		// The other types may not need these nodes.
		r.Columns, r.Err = nil, err
		return nil
	} else if err != nil {
		return err
	}
	// A fence may have renamed the table.
	for i := 0; len(r.Columns) == 0 && move != nil && i < len(move.Renames); i++ {
		if rename := move.Renames[i]; rename.Group == r.root.Table && len(r.Tables) > 0 && rename.Node == r.Tables[0].Node.Name {
			if r.Columns, err = inspect(ctx, r, &Table{Node: r.Tables[0].Node, Name: catalog.Shard{Suffix: rename.To}.Name(r.Table)}); err != nil {
				return err
			}
		}
	}
	for _, table := range r.Tables {
		if table.strays {
			table.Owned = r.InSlots(r.SlotsOf(table))
		}
	}
	if len(r.Columns) == 0 {
		r.Err = fmt.Errorf("%w: %s has no table yet; call Migrate", shardkit.ErrNotMigrated, r.Name)
		return nil
	}
	for _, key := range r.Keys {
		if c := r.Columns.Named(key.Name); c != nil && key.Kind == model.String && !c.Exact() && r.Err == nil {
			return r.errCollation(c)
		}
	}
	for _, c := range r.Columns {
		r.ReadsPrepared = r.ReadsPrepared || c.Kind == order.Float && strings.HasPrefix(c.Type, "float")
	}
	for _, declared := range r.Sorts {
		sort, err := order.NewSort(r.Type, declared.Terms, r.Columns)
		if errors.Is(err, shardkit.ErrInvalidArgument) && r.Err == nil {
			r.Err = fmt.Errorf("%w: the table of %s lacks a column of its sort %q; call Migrate", shardkit.ErrNotMigrated, r.Name, declared.Name)
		}
		r.sorts = append(r.sorts, sortOrError{sort, err})
	}
	return nil
}

// errCollation is the refusal of a string key whose column is not exact.
func (r *Route) errCollation(key *order.Column) error {
	return fmt.Errorf("%w: the shard key %s.%s has the collation %s, under which different strings are equal; give it utf8mb4_bin",
		shardkit.ErrSchemaMismatch, r.Name, key.Name, key.Collation)
}

// Sort returns a declared sort.
func (r *Route) Sort(i int) (*order.Sort, error) {
	if i < 0 || i >= len(r.sorts) {
		return nil, fmt.Errorf("%w: %s has no sort number %d", shardkit.ErrInvalidArgument, r.Name, i)
	}
	return r.sorts[i].Sort, r.sorts[i].err
}

// Root returns the route of the type at the top of the chain of parents.
func (r *Route) Root() *Route { return r.root }

// Nodes returns the nodes that have the type's tables.
func (r *Route) Nodes() (nodes node.Nodes) {
	for _, table := range r.Tables {
		if !slices.Contains(nodes, table.Node) {
			nodes = append(nodes, table.Node)
		}
	}
	return nodes
}

// Sharded reports whether a logical table is known and sharded.
func (rs Routes) Sharded(table string) bool { return rs[table] != nil && rs[table].Sharded() }

// Broadcasts returns the broadcast types that have been migrated, by table.
func (rs Routes) Broadcasts() (routes []*Route) {
	for _, r := range rs {
		if r.Broadcast && r.Err == nil {
			routes = append(routes, r)
		}
	}
	slices.SortFunc(routes, func(a, b *Route) int { return strings.Compare(a.Table, b.Table) })
	return routes
}

// Sibling returns the quoted name of a sharded logical table in this table's shard.
func (t *Table) Sibling(table string) string { return t.Routes[table].Tables[t.Index].quoted }
