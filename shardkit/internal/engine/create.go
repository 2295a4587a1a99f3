package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"entgo.io/ent"
	"entgo.io/ent/dialect/sql/sqlgraph"
	"entgo.io/ent/schema/field"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/model"
	"github.com/entshard/entshard/shardkit/internal/routing"
	"github.com/entshard/entshard/shardkit/internal/slot"
)

// An Assign sets columns of the i-th new entity, as if they had been read from the database. It
// returns what it scanned them into.
type Assign func(i int, columns []string, values []any) ([]any, error)

// CreateNode takes the place of sqlgraph.CreateNode.
func (s *Session) CreateNode(ctx context.Context, spec *sqlgraph.CreateSpec, m ent.Mutation, assign Assign) error {
	r, err := s.createRoute(ctx, spec.Table, len(spec.OnConflict) > 0)
	if err != nil {
		return err
	}
	table, err := s.place(ctx, r, spec, 0, assign)
	if err != nil {
		return err
	}
	insert := func() error {
		return s.write(ctx, r, func(s *Session) ([]any, error) {
			err := sqlgraph.CreateNode(ctx, s.aimedAt(table), spec)
			return createdIDs(spec), err
		})
	}
	if ctx.Value(upsertKey{}) == m {
		return s.insertOrConflict(ctx, r, spec, insert)
	}
	return insert()
}

func createdIDs(specs ...*sqlgraph.CreateSpec) (ids []any) {
	for _, spec := range specs {
		if spec.ID != nil {
			ids = append(ids, spec.ID.Value)
		}
	}
	return ids
}

func (s *Session) createRoute(ctx context.Context, table string, upsert bool) (*routing.Route, error) {
	r, err := s.cluster.Route(ctx, table)
	if err == nil && upsert && (r.Sharded() || r.Broadcast) {
		err = fmt.Errorf("%w: OnConflict on %s could return a wrong ID and overwrite a hidden row; use the repository's Upsert", shardkit.ErrUnsupported, r.Name)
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
	needsID := r.Sharded() && spec.ID.Value == nil
	if needsID {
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
	scanned, err := assign(i, columns, values)
	if err != nil || !r.Sharded() {
		return r.Tables[0], err
	}
	if needsID && r.ID.Kind == model.UUID {
		// The ID's own Go type decides how it is stored.
		spec.ID.Value = scanned[len(scanned)-1]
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
	return r.Owner(found), nil
}

// valueOf returns what a spec stores in a column: the ID, a field, or the foreign key of an edge.
func valueOf(spec *sqlgraph.CreateSpec, column string) any {
	if spec.ID != nil && spec.ID.Column == column {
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
