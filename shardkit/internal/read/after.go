package read

import (
	"context"
	"math"
	"slices"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/merge"
	"github.com/entshard/entshard/shardkit/internal/order"
)

// ample returns an even table's share of n rows, and three standard deviations.
func ample(n, tables int) int {
	share := n / tables
	return min(n, share+int(3*math.Sqrt(float64(share+1)))+2)
}

// firstKeys returns the first n keys of the branches, merged.
//
// Only a table whose answer ran out within the first n is asked again, for as many as could matter.
func (r *Reader) firstKeys(ctx context.Context, branches []branch, n int) ([]Row, error) {
	if len(branches) == 0 {
		return nil, nil
	}
	asked := ample(n, len(branches))
	for i := range branches {
		branches[i].limit = asked
	}
	lists, err := r.rows(ctx, branches, false)
	if err != nil {
		return nil, err
	}

	var again []branch
	taken := make([]int, len(lists))
	first := make([]Row, 0, min(n, 4096))
	for i, row := range merge.Sorted(lists, r.compare) {
		if first = append(first, row); len(first) == n {
			break
		}
		if taken[i]++; taken[i] == asked {
			again = append(again, branch{target: row.target, after: order.Gap{Key: row.Key}, limit: n - len(first)})
		}
	}
	if len(again) == 0 {
		return first, nil
	}
	if lists, err = r.rows(ctx, again, false); err != nil {
		return nil, err
	}
	merged := make([]Row, 0, len(first))
	for _, row := range merge.Sorted(append(lists, first), r.compare) {
		if merged = append(merged, row); len(merged) == n {
			break
		}
	}
	return merged, nil
}

// fetch reads the whole rows of sorted keys. It leaves out a row that has gone, fails the filter or
// has another sort key by now.
func (r *Reader) fetch(ctx context.Context, keys []Row) ([]Row, error) {
	ids := make([][]any, len(r.Plan.Targets))
	for _, key := range keys {
		ids[key.target] = append(ids[key.target], r.Sort.ID(key.Key))
	}
	var branches []branch
	for target := range ids {
		for chunk := range slices.Chunk(ids[target], shardkit.MaxKeys) {
			branches = append(branches, branch{target: target, ids: chunk})
		}
	}
	lists, err := r.rows(ctx, branches, true)
	if err != nil {
		return nil, err
	}
	rows := make([]Row, 0, len(keys))
	for _, row := range merge.Sorted(lists, r.compare) {
		if _, unchanged := slices.BinarySearchFunc(keys, row, r.compare); unchanged {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// after returns up to size rows after the gap, and whether more follow. Where tables follow each other
// in the sort it reads them in order, twice as many at each step.
func (r *Reader) after(ctx context.Context, gap order.Gap, size int) (rows []Row, more bool, err error) {
	if r.Guide != nil {
		return r.guidedAfter(ctx, gap, size)
	}
	stages := r.Plan.Stages(r.Sort, gap)
	for width := 1; len(stages) > 0 && !more && err == nil; width *= 2 {
		var found []Row
		step := stages[:min(width, len(stages))]
		found, more, err = r.afterIn(ctx, union(step), gap, size-len(rows))
		rows, stages = r.appendNew(rows, found), stages[len(step):]
	}
	return rows, more, err
}

func union(stages [][]int) []int {
	if len(stages) == 1 {
		return stages[0]
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(stages...))))
}

func (r *Reader) afterIn(ctx context.Context, targets []int, gap order.Gap, size int) (rows []Row, more bool, err error) {
	switch len(targets) {
	case 0:
		return nil, false, nil
	case 1:
		return r.direct(ctx, branch{target: targets[0], after: gap}, size)
	}
	if horizon := r.Sort.Horizon(gap, size); r.Lock == "" && (horizon != nil || gap.Key == nil && r.fewToSpare(targets, size+1)) {
		var all bool
		rows, all, err = r.atOnce(ctx, branch{after: gap, horizon: horizon}, targets, size+1)
		if err != nil || len(rows) > size || all && horizon == nil {
			return rows[:min(size, len(rows))], len(rows) > size, err
		}
		if len(rows) > 0 {
			gap = order.Gap{Key: rows[len(rows)-1].Key}
		}
	}
	for {
		missing := size - len(rows)
		keys, err := r.firstKeys(ctx, branch{after: gap}.on(targets), missing+1)
		if err != nil {
			return nil, false, err
		}
		more, keys = len(keys) > missing, keys[:min(missing, len(keys))]
		fetched, err := r.fetch(ctx, keys)
		if err != nil {
			return nil, false, err
		}
		if rows = r.appendNew(rows, fetched); len(rows) == size || !more {
			return rows, more, nil
		}
		// Others changed some of the rows between the two statements. Go on past them.
		gap = order.Gap{Key: keys[len(keys)-1].Key}
	}
}

// appendNew leaves out a row that is on the page already, under the sort key that it had before.
func (r *Reader) appendNew(page, rows []Row) []Row {
	if len(page) == 0 {
		return rows
	}
	seen := make(map[any]bool, len(page))
	for _, row := range page {
		seen[r.Sort.Identity(row.Key)] = true
	}
	return append(page, slices.DeleteFunc(rows, func(row Row) bool { return seen[r.Sort.Identity(row.Key)] })...)
}

// direct reads a page from one target, in one statement.
func (r *Reader) direct(ctx context.Context, b branch, size int) (rows []Row, more bool, err error) {
	b.limit = size + 1
	lists, err := r.rows(ctx, []branch{b}, true)
	if err != nil {
		return nil, false, err
	}
	return lists[0][:min(size, len(lists[0]))], len(lists[0]) > size, nil
}
