package engine

import (
	"context"
	"fmt"

	"entgo.io/ent"
	"entgo.io/ent/dialect/sql/schema"
	"entgo.io/ent/dialect/sql/sqlgraph"

	"github.com/entshard/entshard/shardkit/internal/routing"
	"github.com/entshard/entshard/shardkit/internal/slot"
)

type upsertKey struct{}

// WithConflicts returns a context under which this create, if it meets a duplicate, fails with a *Conflict.
func WithConflicts(ctx context.Context, m ent.Mutation) context.Context {
	return context.WithValue(ctx, upsertKey{}, m)
}

// A Conflict is a create that met a duplicate.
type Conflict struct {
	Err error
	// Row picks the row that is in the way. It is nil if there is none under the same key, as when
	// it has been deleted since.
	Row []routing.Pin
	// InTx says that the row must be read with a lock, since the transaction's snapshot may lack it.
	InTx bool
	// Stands reports whether a duplicate still exists, whatever the rules hide.
	Stands func(context.Context) (bool, error)
}

func (c *Conflict) Error() string { return c.Err.Error() }
func (c *Conflict) Unwrap() error { return c.Err }

// errDuplicate is a constraint error to ent.
var errDuplicate = fmt.Errorf("a row with the same unique values exists%w", &sqlgraph.ConstraintError{})

// insertOrConflict runs the insert, and names the row that stops it.
func (s *Session) insertOrConflict(ctx context.Context, r *routing.Route, spec *sqlgraph.CreateSpec, insert func() error) error {
	conflict := &Conflict{Err: errDuplicate, InTx: s.tx != nil, Stands: func(ctx context.Context) (bool, error) {
		row, err := s.duplicateOf(ctx, r, spec, forUpdate)
		return row != nil, err
	}}
	if conflict.InTx {
		// A refused insert keeps a shared lock on the row, so two that then update it would deadlock.
		row, err := s.duplicateOf(ctx, r, spec, "")
		if err == nil && row != nil {
			row, err = s.duplicateOf(ctx, r, spec, forUpdate)
		}
		if err != nil {
			return err
		}
		if conflict.Row = row; row != nil {
			return conflict
		}
	}
	refusal := insert()
	if !sqlgraph.IsUniqueConstraintError(refusal) {
		return refusal
	}
	row, err := s.duplicateOf(ctx, r, spec, forUpdate)
	if err != nil {
		return err
	}
	conflict.Err, conflict.Row = refusal, row
	return conflict
}

// duplicateOf returns the pins for a row that shares the spec's key and one of its unique values.
func (s *Session) duplicateOf(ctx context.Context, r *routing.Route, spec *sqlgraph.CreateSpec, lock string) ([]routing.Pin, error) {
	for _, columns := range uniqueColumns(s.cluster.schema.Definition(r.Table)) {
		pins := pinsFor(r, spec, columns)
		if pins == nil {
			continue
		}
		reader, err := s.reader(r.Plan(r.Table, nil, pins...), lock)
		if err != nil {
			return nil, err
		}
		if exists, err := reader.Exist(ctx); exists || err != nil {
			return pins, err
		}
	}
	return nil, nil
}

// pinsFor returns nil where a column is NULL, which is never a duplicate, or only the server knows its value.
func pinsFor(r *routing.Route, spec *sqlgraph.CreateSpec, columns []*schema.Column) (pins []routing.Pin) {
	if r.Sharded() {
		pins = append(pins, routing.Pin{Column: r.Key.Name, Values: []any{valueOf(spec, r.Key.Name)}})
	}
	for _, column := range columns {
		value := valueOf(spec, column.Name)
		if value == nil {
			switch column.Default.(type) {
			case nil, schema.Expr, map[string]schema.Expr:
				return nil
			}
			value = column.Default
		}
		if stored := r.Columns.Named(column.Name); stored != nil {
			value = stored.StoredValue(slot.Plain(value))
		}
		pins = append(pins, routing.Pin{Column: column.Name, Values: []any{value}})
	}
	return pins
}

func uniqueColumns(table *schema.Table) [][]*schema.Column {
	sets := [][]*schema.Column{table.PrimaryKey}
	for _, column := range table.Columns {
		if column.Unique && column != table.PrimaryKey[0] {
			sets = append(sets, []*schema.Column{column})
		}
	}
	for _, index := range table.Indexes {
		if index.Unique {
			sets = append(sets, index.Columns)
		}
	}
	return sets
}
