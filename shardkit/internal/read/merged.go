package read

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/entshard/entshard/shardkit/internal/merge"
	"github.com/entshard/entshard/shardkit/internal/order"
	"github.com/entshard/entshard/shardkit/internal/sqltext"
)

// Count returns the number of rows, or of those with a value in the column if one is given.
func (r *Reader) Count(ctx context.Context, column ...string) (total int, err error) {
	if r.Guide != nil {
		return r.guidedCount(ctx)
	}
	if ix, told := r.rank(), false; ix != nil && (len(column) == 0 || column[0] == r.Plan.ID.Name) {
		err := r.frozen(ctx, func(r *Reader) (err error) {
			total, told, err = r.Ranks.Count(ctx, r, ix)
			return err
		})
		if told || err != nil {
			return total, err
		}
	}
	counted := "*"
	if len(column) > 0 {
		counted = sqltext.Quote(column[0])
	}
	counts, err := r.counts(ctx, r.everywhere(branch{}), counted)
	for _, count := range counts {
		total += count
	}
	return total, err
}

// Exist reports whether there is a row.
func (r *Reader) Exist(ctx context.Context) (bool, error) {
	if r.Guide != nil {
		_, more, err := r.keysOnly().after(ctx, order.Gap{}, 0)
		return more, err
	}
	var found atomic.Bool
	err := r.Scan(ctx, []*order.Column{order.Computed("1")}, "LIMIT 1", func(order.Key) error {
		found.Store(true)
		return nil
	})
	return found.Load(), err
}

// Keys returns up to limit keys of one target, after the gap.
func (r *Reader) Keys(ctx context.Context, target int, after order.Gap, limit int) ([]Row, error) {
	// Whole rows of no columns are keys, read under the lock.
	bare := Reader{Scope: r.Scope, Plan: r.Plan, Sort: r.Sort, Lock: r.Lock, NewValues: func() ([]any, error) { return nil, nil }}
	lists, err := bare.rows(ctx, []branch{{target: target, after: after, limit: limit}}, true)
	if err != nil {
		return nil, err
	}
	return lists[0], nil
}

// All returns all rows, in the sort's order if there is one.
func (r *Reader) All(ctx context.Context) ([]Row, error) { return r.merged(ctx, branch{}) }

func (r *Reader) merged(ctx context.Context, each branch) ([]Row, error) {
	lists, err := r.rows(ctx, r.everywhere(each), true)
	switch {
	case err != nil:
		return nil, err
	case len(lists) == 1:
		return lists[0], nil
	case r.Sort == nil:
		return slices.Concat(lists...), nil
	}
	var rows []Row
	for _, row := range merge.Sorted(lists, r.compare) {
		rows = append(rows, row)
	}
	return rows, nil
}
