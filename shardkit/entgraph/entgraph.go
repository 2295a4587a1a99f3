// Package entgraph is called by the code that ent generates, in place of ent's sqlgraph. On a
// repository's client each function routes to the shards; on any other it is sqlgraph's own, so the
// same ent package still serves a plain database.
//
// It is for generated code only. Its signatures stay fixed, because a schema that imports its ent
// package cannot be regenerated while that package does not compile.
package entgraph

import (
	"context"
	"database/sql"
	"errors"

	"entgo.io/ent"
	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"
	"entgo.io/ent/dialect/sql/sqlgraph"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/engine"
)

// Routed reports whether a driver is a repository's.
func Routed(drv dialect.Driver) bool { return engine.SessionOf(drv) != nil }

// Key is the predicate that a row has a key, in a form that [SameKey] can find again.
func Key(column string, key any) func(*entsql.Selector) {
	equal := entsql.FieldEQ(column, key)
	return func(s *entsql.Selector) {
		if found, sought := s.Context().Value(keySearch{}).(*func(*entsql.Selector)); sought {
			*found = equal
		}
		equal(s)
	}
}

type keySearch struct{}

// SameKey returns the [Key] among a mutation's predicates, or a predicate that does nothing.
func SameKey[P ~func(*entsql.Selector)](predicates []P) P {
	return func(s *entsql.Selector) {
		found := func(*entsql.Selector) {}
		scratch := entsql.Dialect(s.Dialect()).Select().From(entsql.Table(s.TableName())).WithContext(context.WithValue(s.Context(), keySearch{}, &found))
		for _, predicate := range predicates {
			predicate(scratch)
		}
		found(s)
	}
}

// QueryNodes stands for sqlgraph.QueryNodes.
func QueryNodes(ctx context.Context, drv dialect.Driver, spec *sqlgraph.QuerySpec) error {
	if s := engine.SessionOf(drv); s != nil {
		return s.QueryNodes(ctx, spec)
	}
	return sqlgraph.QueryNodes(ctx, drv, spec)
}

// CountNodes stands for sqlgraph.CountNodes.
func CountNodes(ctx context.Context, drv dialect.Driver, spec *sqlgraph.QuerySpec) (int, error) {
	if s := engine.SessionOf(drv); s != nil {
		return s.CountNodes(ctx, spec)
	}
	return sqlgraph.CountNodes(ctx, drv, spec)
}

// UpdateNode stands for sqlgraph.UpdateNode.
func UpdateNode(ctx context.Context, drv dialect.Driver, spec *sqlgraph.UpdateSpec, m ent.Mutation) error {
	if s := engine.SessionOf(drv); s != nil {
		return s.UpdateNode(ctx, spec, m)
	}
	return sqlgraph.UpdateNode(ctx, drv, spec)
}

// UpdateNodes stands for sqlgraph.UpdateNodes.
func UpdateNodes(ctx context.Context, drv dialect.Driver, spec *sqlgraph.UpdateSpec, m ent.Mutation) (int, error) {
	if s := engine.SessionOf(drv); s != nil {
		return s.UpdateNodes(ctx, spec, m)
	}
	return sqlgraph.UpdateNodes(ctx, drv, spec)
}

// DeleteNodes stands for sqlgraph.DeleteNodes.
func DeleteNodes(ctx context.Context, drv dialect.Driver, spec *sqlgraph.DeleteSpec) (int, error) {
	if s := engine.SessionOf(drv); s != nil {
		return s.DeleteNodes(ctx, spec)
	}
	return sqlgraph.DeleteNodes(ctx, drv, spec)
}

// Neighbors stands for sqlgraph.Neighbors.
func Neighbors(ctx context.Context, drv dialect.Driver, step *sqlgraph.Step, entity any) (*entsql.Selector, error) {
	if s := engine.SessionOf(drv); s != nil {
		return s.Neighbors(ctx, step, entity)
	}
	return sqlgraph.Neighbors(drv.Dialect(), step), nil
}

// SetNeighbors stands for sqlgraph.SetNeighbors.
func SetNeighbors(ctx context.Context, drv dialect.Driver, step *sqlgraph.Step) (*entsql.Selector, error) {
	if s := engine.SessionOf(drv); s != nil {
		return s.SetNeighbors(ctx, step)
	}
	return sqlgraph.SetNeighbors(drv.Dialect(), step), nil
}

// ScanValues and AssignValues are an entity's unexported methods of those names.
type (
	ScanValues[E any]   = func(*E, []string) ([]any, error)
	AssignValues[E any] = func(*E, []string, []any) error
)

// CreateNode stands for sqlgraph.CreateNode.
func CreateNode[E any](ctx context.Context, drv dialect.Driver, spec *sqlgraph.CreateSpec, m ent.Mutation, entity *E, scan ScanValues[E], assign AssignValues[E]) error {
	if s := engine.SessionOf(drv); s != nil {
		return s.CreateNode(ctx, spec, m, assigner([]*E{entity}, scan, assign))
	}
	return sqlgraph.CreateNode(ctx, drv, spec)
}

// BatchCreate stands for sqlgraph.BatchCreate.
func BatchCreate[E any](ctx context.Context, drv dialect.Driver, spec *sqlgraph.BatchCreateSpec, entities []*E, scan ScanValues[E], assign AssignValues[E]) error {
	s := engine.SessionOf(drv)
	if s == nil {
		return sqlgraph.BatchCreate(ctx, drv, spec)
	}
	err := s.BatchCreate(ctx, spec, assigner(entities, scan, assign))
	failure, ok := errors.AsType[*shardkit.BulkError](err)
	if !ok || len(failure.Stored) == 0 {
		return err
	}
	stored := make([]*E, len(entities))
	for _, i := range failure.Stored {
		stored[i] = entities[i]
	}
	return &engine.Partial[E]{Err: err, Entities: stored}
}

func assigner[E any](entities []*E, scan ScanValues[E], assign AssignValues[E]) engine.Assign {
	return func(i int, columns []string, values []any) ([]any, error) {
		dests, err := scan(entities[i], columns)
		if err != nil {
			return nil, err
		}
		for j, dest := range dests {
			if err := engine.Scan(dest.(sql.Scanner), values[j]); err != nil {
				return nil, err
			}
		}
		return dests, assign(entities[i], columns, dests)
	}
}
