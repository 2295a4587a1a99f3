package repokit

import (
	"context"
	"errors"

	"entgo.io/ent"

	"github.com/entshard/entshard/shardkit/internal/engine"
)

// upsertAttempts bounds the tries of a create whose duplicate is deleted each time before it is read.
const upsertAttempts = 5

// Upsert creates a row, or else hands the row that is in its way to resolve, if that is not nil. The
// row is read through the view, so one that the rules hide is left alone, and the create's error stands.
func (v View[E, Q, P]) Upsert(ctx context.Context, m ent.Mutation, create func(context.Context) (*E, error), resolve func(*E) (*E, error)) (row *E, created bool, err error) {
	for range upsertAttempts {
		row, err = create(engine.WithConflicts(ctx, m))
		conflict, ok := errors.AsType[*engine.Conflict](err)
		if !ok {
			return row, err == nil, err
		}
		if conflict.Row == nil {
			continue
		}
		row, gone, resolveErr := v.resolveConflict(ctx, conflict, resolve)
		switch {
		case gone:
		case row == nil && resolveErr == nil:
			return nil, false, err
		default:
			return row, false, resolveErr
		}
	}
	return nil, false, err
}

// resolveConflict returns no row and no error where the rules hide the duplicate.
func (v View[E, Q, P]) resolveConflict(ctx context.Context, conflict *engine.Conflict, resolve func(*E) (*E, error)) (row *E, gone bool, err error) {
	v.pins, v.lock = conflict.Row, conflict.InTx && !v.typ.Broadcast
	found, err := v.query(&engine.Call{}).All(ctx)
	if err != nil {
		return nil, false, err
	}
	if len(found) > 0 {
		if row = found[0]; resolve != nil {
			row, err = resolve(row)
		}
	}
	if row != nil {
		return row, false, err
	}
	// It is hidden, the update failed, or another process has deleted it meanwhile.
	stands, checkErr := conflict.Stands(ctx)
	return nil, !stands && checkErr == nil, errors.Join(err, checkErr)
}
