package repokit

import (
	"cmp"
	"context"
	"fmt"

	"entgo.io/ent/dialect/sql/sqlgraph"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/engine"
	"github.com/entshard/entshard/shardkit/internal/read"
)

// SeekPage returns the page that a cursor leads to.
func (v View[E, Q, P]) SeekPage(ctx context.Context, cursor shardkit.Cursor, size int) (shardkit.Page[*E], error) {
	return v.page(ctx, 0, size, func(ctx context.Context, r *read.Reader, _, size int) (read.Page, error) {
		return r.Seek(ctx, cursor, size)
	})
}

// AdminPage returns the page at an offset.
func (v View[E, Q, P]) AdminPage(ctx context.Context, offset, size int) (shardkit.Page[*E], error) {
	return v.page(ctx, offset, size, func(ctx context.Context, r *read.Reader, offset, size int) (read.Page, error) {
		return r.At(ctx, offset, size)
	})
}

type pager func(ctx context.Context, r *read.Reader, offset, size int) (read.Page, error)

func (v View[E, Q, P]) page(ctx context.Context, offset, size int, find pager) (shardkit.Page[*E], error) {
	switch {
	case size < 1 || size > shardkit.MaxPageSize:
		return shardkit.Page[*E]{}, fmt.Errorf("%w: the page size is %d; give 1 to %d", shardkit.ErrInvalidArgument, size, shardkit.MaxPageSize)
	case offset < 0:
		return shardkit.Page[*E]{}, fmt.Errorf("%w: the offset is %d; give 0 or more", shardkit.ErrInvalidArgument, offset)
	}
	var found read.Page
	// Interceptors see the limit and the offset, and may change them.
	query := v.query(&engine.Call{Read: func(ctx context.Context, r *read.Reader, spec *sqlgraph.QuerySpec) (_ []read.Row, err error) {
		if r.Sort, err = r.Plan.Sort(v.sort); err == nil {
			found, err = find(ctx, r, max(spec.Offset, 0), cmp.Or(max(spec.Limit, 0), size))
		}
		return found.Items, err
	}}).Limit(size)
	if offset > 0 {
		query = query.Offset(offset)
	}
	items, err := query.All(ctx)
	if err == nil && found.Next == "" {
		err = errNotRun(v.typ)
	}
	if err != nil {
		return shardkit.Page[*E]{}, err
	}
	return shardkit.Page[*E]{Items: items, Next: found.Next, Prev: found.Prev, HasNext: found.HasNext, HasPrev: found.HasPrev}, nil
}
