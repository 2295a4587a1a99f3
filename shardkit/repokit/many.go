package repokit

import (
	"context"
	"slices"

	"github.com/entshard/entshard/shardkit/internal/engine"
)

// Many is an update or a delete of the rows of a view.
type Many[P Predicate] struct {
	call       *engine.Call
	predicates []P
	err        error
}

// Many returns the view's rows for an update or a delete.
func (v View[E, Q, P]) Many() Many[P] {
	call := &engine.Call{Pins: v.pins}
	return Many[P]{call, append(slices.Clip(v.predicates), call.Predicate), v.err}
}

// Predicates returns the predicates for ent's builder.
func (m Many[P]) Predicates() []P { return m.predicates }

// AllShards lets the write reach every table.
func (m Many[P]) AllShards() { m.call.AllShards = true }

// Exec runs ent's builder. After a failure it counts the rows of the batches that succeeded.
func (m Many[P]) Exec(ctx context.Context, run func(context.Context) (int, error)) (int, error) {
	if m.err != nil {
		return 0, m.err
	}
	m.call.Written.Store(0)
	written, err := run(ctx)
	if err != nil {
		written = int(m.call.Written.Load())
	}
	return written, err
}
