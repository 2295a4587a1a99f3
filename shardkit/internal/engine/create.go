package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"entgo.io/ent/dialect/sql/sqlgraph"
	"entgo.io/ent/schema/field"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/model"
	"github.com/entshard/entshard/shardkit/internal/node"
	"github.com/entshard/entshard/shardkit/internal/routing"
	"github.com/entshard/entshard/shardkit/internal/slot"
)

// An INSERT is split at these sizes, which lie below SQLite's limit and MySQL's packet size.
const (
	maxInsertValues = 30_000
	maxInsertBytes  = 4 << 20
)

// An Assign sets columns of the i-th new entity, as if they had been read from the database.
type Assign func(i int, columns []string, values []any) error

// CreateNode takes the place of sqlgraph.CreateNode.
func (s *Session) CreateNode(ctx context.Context, spec *sqlgraph.CreateSpec, assign Assign) error {
	r, err := s.createRoute(ctx, spec.Table, len(spec.OnConflict) > 0)
	if err != nil {
		return err
	}
	table, err := s.place(ctx, r, spec, 0, assign)
	if err != nil {
		return err
	}
	return sqlgraph.CreateNode(ctx, s.aimedAt(table), spec)
}

func (s *Session) createRoute(ctx context.Context, table string, upsert bool) (*routing.Route, error) {
	r, err := s.cluster.Route(ctx, table)
	if err == nil && upsert && r.Sharded() {
		err = fmt.Errorf("%w: OnConflict on the sharded type %s could return a wrong ID and overwrite a hidden row", shardkit.ErrUnsupported, r.Name)
	}
	return r, err
}

// place settles a new row's ID and times, in the spec and in the entity, and returns its table. It
// runs after defaults, policies and hooks, any of which may have set the key.
func (s *Session) place(ctx context.Context, r *routing.Route, spec *sqlgraph.CreateSpec, i int, assign Assign) (*routing.Table, error) {
	if err := s.checkEdges(r, spec.Edges); err != nil {
		return nil, err
	}
	var columns []string
	var values []any
	for _, f := range spec.Fields {
		if f.Type != field.TypeTime {
			continue
		}
		if t, isTime := slot.Plain(f.Value).(time.Time); isTime && r.Columns.Named(f.Column) != nil {
			f.Value = r.Columns.Named(f.Column).Stored(t)
			columns, values = append(columns, f.Column), append(values, f.Value)
		}
	}
	if !r.Sharded() {
		return r.Tables[0], assign(i, columns, values)
	}

	if spec.ID.Value == nil {
		wide := slices.Contains([]field.Type{field.TypeInt, field.TypeInt64, field.TypeUint, field.TypeUint64, field.TypeUUID}, spec.ID.Type)
		if !wide || r.Key == r.ID && !r.Gene {
			return nil, fmt.Errorf("%w: a new %s needs an ID; set one, or give the id field a default", shardkit.ErrInvalidArgument, r.Name)
		}
		id, err := s.cluster.NewID(ctx, r, valueOf(spec, r.Key.Name))
		if err != nil {
			return nil, err
		}
		spec.ID.Value = id
		columns, values = append(columns, r.ID.Name), append(values, id)
	}
	found, err := r.SlotOfKey(valueOf(spec, r.Key.Name))
	switch {
	case err != nil:
		return nil, err
	case r.StoresSlot():
		spec.SetField(model.SlotColumn, field.TypeInt16, found)
	case !r.Carries(spec.ID.Value, found):
		return nil, fmt.Errorf("%w: the ID %v does not carry the gene of this %s's %s; take it from NewID with the same key",
			shardkit.ErrInvalidArgument, slot.Plain(spec.ID.Value), r.Name, r.Key.Field)
	}
	return r.Owner(found), assign(i, columns, values)
}

// valueOf returns what a spec stores in a column: the ID, a field, or the foreign key of an edge.
func valueOf(spec *sqlgraph.CreateSpec, column string) any {
	if spec.ID.Column == column {
		return spec.ID.Value
	}
	for _, f := range spec.Fields {
		if f.Column == column {
			return f.Value
		}
	}
	for _, e := range spec.Edges {
		if holdsKey(e) && e.Columns[0] == column {
			return e.Target.Nodes[0]
		}
	}
	return nil
}

// BatchCreate takes the place of sqlgraph.BatchCreate. No node commits before all have their rows.
func (s *Session) BatchCreate(ctx context.Context, batch *sqlgraph.BatchCreateSpec, assign Assign) error {
	r, err := s.createRoute(ctx, batch.Nodes[0].Table, len(batch.OnConflict) > 0)
	if err != nil {
		return err
	}
	var nodes node.Nodes
	tables, byTable := make([]*routing.Table, len(batch.Nodes)), make([][]*sqlgraph.CreateSpec, len(r.Tables))
	for i, spec := range batch.Nodes {
		if tables[i], err = s.place(ctx, r, spec, i, assign); err != nil {
			return err
		}
		byTable[tables[i].Index] = append(byTable[tables[i].Index], spec)
		if !slices.Contains(nodes, tables[i].Node) {
			nodes = append(nodes, tables[i].Node)
		}
	}
	outcomes, err := s.atomically(ctx, nodes, func(ctx context.Context, tx *Session, n *node.Node) error {
		for _, table := range r.Tables {
			if table.Node == n {
				if err := tx.aimedAt(table).insert(ctx, batch, byTable[table.Index]); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if r.Sharded() {
		// The entities have their IDs. ent would now replace them with what it takes for auto-increments.
		for _, spec := range batch.Nodes {
			spec.ID.Value = nil
		}
	}
	if err == nil {
		return nil
	}
	failure := &shardkit.BulkError{Err: err}
	for i, table := range tables {
		switch outcomes[table.Node] {
		case node.Committed:
			failure.Stored = append(failure.Stored, i)
		case node.Unknown:
			failure.Unknown = append(failure.Unknown, i)
		}
	}
	return failure
}

// atomically works on the nodes in parallel, each in a transaction, and commits only if all succeed.
func (s *Session) atomically(ctx context.Context, nodes node.Nodes, work func(context.Context, *Session, *node.Node) error) (map[*node.Node]node.Outcome, error) {
	outer, err := s.scope(nodes...)
	if err != nil {
		return nil, err
	}
	scope, err := outer.Begin(ctx, nodes, nil)
	if err != nil {
		return nil, err
	}
	defer scope.Rollback()
	tx := &Session{cluster: s.cluster, tx: &transaction{nodes: nodes, scope: scope}}
	if err := nodes.Each(ctx, func(ctx context.Context, _ int, n *node.Node) error { return work(ctx, tx, n) }); err != nil {
		return nil, err
	}
	return scope.Commit()
}

func (s *Session) insert(ctx context.Context, batch *sqlgraph.BatchCreateSpec, specs []*sqlgraph.CreateSpec) error {
	for len(specs) > 0 {
		taken, widest, size := 0, 0, 0
		for ; taken < len(specs) && size < maxInsertBytes; taken++ {
			if widest = max(widest, 1+len(specs[taken].Fields)+len(specs[taken].Edges)); taken > 0 && widest*(taken+1) > maxInsertValues {
				break
			}
			size += textSize(specs[taken])
		}
		if err := sqlgraph.BatchCreate(ctx, s, &sqlgraph.BatchCreateSpec{Nodes: specs[:taken], OnConflict: batch.OnConflict}); err != nil {
			return err
		}
		specs = specs[taken:]
	}
	return nil
}

func textSize(spec *sqlgraph.CreateSpec) (size int) {
	for _, f := range spec.Fields {
		switch value := f.Value.(type) {
		case string:
			size += len(value)
		case []byte:
			size += len(value)
		}
	}
	return size
}

// A Partial is a failed bulk create, with the entities that were stored and nil for the others.
type Partial[E any] struct {
	Err      error
	Entities []*E
}

func (p *Partial[E]) Error() string { return p.Err.Error() }
func (p *Partial[E]) Unwrap() error { return p.Err }
