package read

import (
	"context"

	"github.com/entshard/entshard/shardkit/internal/merge"
	"github.com/entshard/entshard/shardkit/internal/order"
)

// A stream buffers about this many rows over all tables. It starts small, for callers that stop early.
const (
	streamRows  = 12_000
	leastPerRun = 32
	mostPerRun  = 2048
)

// A Stream walks all rows in order, a batch at a time. It holds no connection between batches.
type Stream struct {
	// lanes are by table index, since each batch has a plan of its own.
	lanes map[int]*lane
	last  order.Key
	run   int
	// Done is set once the last row has been returned.
	Done bool
}

// A lane is one table's rows that are read but not yet returned.
type lane struct {
	rows  []Row
	after order.Key
	ended bool
}

// Next returns up to limit more rows.
func (s *Stream) Next(ctx context.Context, r *Reader, limit int) ([]Row, error) {
	if s.lanes == nil {
		s.lanes = map[int]*lane{}
	}
	lanes, starved := make([]*lane, len(r.Plan.Targets)), false
	for i, target := range r.Plan.Targets {
		if s.lanes[target.Index] == nil {
			s.lanes[target.Index] = &lane{after: s.last}
		}
		lanes[i] = s.lanes[target.Index]
		starved = starved || len(lanes[i].rows) == 0 && !lanes[i].ended
	}
	if starved {
		if err := s.refill(ctx, r, lanes); err != nil {
			return nil, err
		}
	}

	lists, buffered := make([][]Row, len(lanes)), 0
	for i, l := range lanes {
		lists[i], buffered = l.rows, buffered+len(l.rows)
	}
	batch, taken := make([]Row, 0, min(limit, buffered)), make([]int, len(lanes))
	for i, row := range merge.Sorted(lists, r.compare) {
		batch, s.last = append(batch, row), row.Key
		// Past a lane's last row, the table's next one might come first.
		if taken[i]++; len(batch) == limit || taken[i] == len(lists[i]) && !lanes[i].ended {
			break
		}
	}
	s.Done = true
	for i, l := range lanes {
		clear(l.rows[:taken[i]])
		l.rows = l.rows[taken[i]:]
		s.Done = s.Done && l.ended && len(l.rows) == 0
	}
	return batch, nil
}

// refill tops up every lane that runs low, so that one statement per node serves many tables.
func (s *Stream) refill(ctx context.Context, r *Reader, lanes []*lane) error {
	s.run = max(leastPerRun, min(4*s.run, streamRows/len(lanes), mostPerRun))
	var branches []branch
	for i, l := range lanes {
		if !l.ended && len(l.rows) < s.run/2 {
			branches = append(branches, branch{target: i, after: order.Gap{Key: l.after}, limit: s.run})
		}
	}
	lists, err := r.rows(ctx, branches, true)
	for i, rows := range lists {
		l := lanes[branches[i].target]
		if l.ended = len(rows) < s.run; len(rows) > 0 {
			l.after, l.rows = rows[len(rows)-1].Key, append(l.rows, rows...)
		}
	}
	return err
}
