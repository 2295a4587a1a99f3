package read

import (
	"context"
	"slices"

	"github.com/entshard/entshard/shardkit/internal/merge"
	"github.com/entshard/entshard/shardkit/internal/node"
)

// spareRows is the number of surplus whole rows per node that cost less than a round of keys.
const spareRows = 32

// fewToSpare reports whether the first n rows of the targets are best read at once, though not all that come are used.
func (r *Reader) fewToSpare(targets []int, n int) bool {
	long := func(name string) bool { c := r.Plan.Columns.Named(name); return c != nil && c.Long() }
	return len(targets)*ample(n, len(targets))-n <= spareRows*len(r.Plan.Nodes()) && !slices.ContainsFunc(r.Columns, long)
}

// atOnce returns up to n first whole rows of the targets, and whether no others remain. All of a node's rows are from one
// statement. After a key it needs a horizon, or MySQL would read a hundred whole rows ahead in each table, whatever the limit.
func (r *Reader) atOnce(ctx context.Context, each branch, targets []int, n int) (rows []Row, all bool, err error) {
	const mostTries = 3
	each.limit = ample(n, len(targets))
	branches, lists := each.on(targets), make([][]Row, len(targets))
	var again node.Nodes
	for tries := 1; ; tries++ {
		if err := r.reread(ctx, branches, lists, again); err != nil {
			return nil, false, err
		}
		taken, ranOut := make([]int, len(lists)), false
		rows = rows[:0]
		for i, row := range merge.Sorted(lists, r.compare) {
			rows, taken[i] = append(rows, row), taken[i]+1
			// Past a full list's last row, its table's next one might come first.
			if ranOut = taken[i] == branches[i].limit; ranOut || len(rows) == n {
				break
			}
		}
		if len(rows) == n || !ranOut || tries == mostTries || n >= longRun {
			return rows, len(rows) < n && !ranOut, nil
		}
		// The tables that have given most are asked for all that could matter.
		again = nil
		for i := range branches {
			if 2*taken[i] >= branches[i].limit {
				branches[i].limit, again = taken[i]+n-len(rows), append(again, r.Plan.Targets[branches[i].target].Node)
			}
		}
	}
}

// reread replaces the lists of the branches on some nodes, or with nil on all.
func (r *Reader) reread(ctx context.Context, branches []branch, lists [][]Row, nodes node.Nodes) error {
	var some []branch
	var places []int
	for i, b := range branches {
		if nodes == nil || slices.Contains(nodes, r.Plan.Targets[b.target].Node) {
			some, places = append(some, b), append(places, i)
		}
	}
	read, err := r.rows(ctx, some, true)
	for i, list := range read {
		lists[places[i]] = list
	}
	return err
}
