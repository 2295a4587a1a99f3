package read

import (
	"context"
	"database/sql"
	"slices"
	"sync/atomic"

	"github.com/entshard/entshard/shardkit/internal/merge"
	"github.com/entshard/entshard/shardkit/internal/order"
	"github.com/entshard/entshard/shardkit/internal/routing"
)

// A stream buffers about this many rows or bytes of text over all tables, whichever is less. It starts
// small, for callers that stop early.
const (
	streamRows  = 22_000
	streamBytes = 8 << 20
	leastPerRun = 32
	mostPerRun  = 2048
)

// A Stream walks all rows in order, a batch at a time. It holds no connection between batches.
type Stream struct {
	route *routing.Route
	// lanes are by table index, since each batch has a plan of its own.
	lanes      map[int]*lane
	last, upTo order.Key
	run        int
	// rowBytes is the mean size of the text and bytes in the rows read last.
	rowBytes int
	// spent has the destinations of rows that became entities, for later rows to be scanned into.
	spent [][]any
	// Done is set once the last row has been returned.
	Done bool
}

// Between returns a stream of the rows after one key, and up to another. Nil leaves that end open.
func Between(after, upTo order.Key) *Stream { return &Stream{last: after, upTo: upTo} }

// A lane is one table's rows that are read but not yet returned.
type lane struct {
	// target is the index in the current plan.
	target int
	rows   []Row
	after  order.Gap
	ended  bool
}

// Next returns up to limit more rows. Their Values are good until the next call.
func (s *Stream) Next(ctx context.Context, r *Reader, limit int) ([]Row, error) {
	if r.Guide != nil {
		s.route, s.run = nil, min(max(4*s.run, leastPerRun), mostPerRun)
		rows, more, err := r.after(ctx, order.Gap{Key: s.last}, min(s.run, limit))
		if s.Done = !more && err == nil; len(rows) > 0 && err == nil {
			s.last = rows[len(rows)-1].Key
		}
		return rows, err
	}
	if s.route != r.Plan.Route {
		s.route, s.lanes = r.Plan.Route, map[int]*lane{}
	}
	lanes, isLast := s.current(r)
	if slices.ContainsFunc(lanes, func(l *lane) bool { return len(l.rows) == 0 && !l.ended }) {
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
		if batch, s.last = append(batch, row), row.Key; r.Plan.CopiesValues {
			s.spent = append(s.spent, row.Values)
		}
		// Past a lane's last row, the table's next one might come first.
		if taken[i]++; len(batch) == limit || taken[i] == len(lists[i]) && !lanes[i].ended {
			break
		}
	}
	s.Done = isLast
	for i, l := range lanes {
		clear(l.rows[:taken[i]])
		l.rows = l.rows[taken[i]:]
		s.Done = s.Done && l.drained()
	}
	return batch, nil
}

func (l *lane) drained() bool { return l.ended && len(l.rows) == 0 }

// current returns the lanes of the first stage that may have rows left, and whether none follows it.
func (s *Stream) current(r *Reader) (lanes []*lane, isLast bool) {
	stages := r.Plan.Stages(r.Sort, order.Gap{Key: s.last})
	for i, stage := range stages {
		lanes = lanes[:0]
		for _, target := range stage {
			table := r.Plan.Targets[target].Table
			if s.lanes[table.Index] == nil {
				s.lanes[table.Index] = &lane{after: order.Gap{Key: s.last}}
			}
			s.lanes[table.Index].target = target
			lanes = append(lanes, s.lanes[table.Index])
		}
		if slices.ContainsFunc(lanes, func(l *lane) bool { return !l.drained() }) {
			return lanes, i == len(stages)-1
		}
	}
	return nil, true
}

// refill tops up every lane that runs low, so that one statement per node serves many tables.
func (s *Stream) refill(ctx context.Context, r *Reader, lanes []*lane) error {
	s.run = max(leastPerRun, min(4*s.run, min(streamRows, streamBytes/(s.rowBytes+1))/len(lanes), mostPerRun))
	var branches []branch
	var low []*lane
	for _, l := range lanes {
		if !l.ended && len(l.rows) < s.run/2 {
			branches, low = append(branches, branch{target: l.target, after: l.after, upTo: s.upTo, limit: s.run}), append(low, l)
		}
	}
	recycling, spare := *r, atomic.Int64{}
	recycling.spares = nil // these rows outlast the call
	spare.Store(int64(len(s.spent)))
	recycling.NewValues = func() ([]any, error) {
		if i := spare.Add(-1); i >= 0 {
			return s.spent[i], nil
		}
		return r.NewValues()
	}
	lists, err := recycling.rows(ctx, branches, true)
	s.spent = s.spent[:max(0, spare.Load())]
	s.rowBytes = meanBytes(lists)
	for i, rows := range lists {
		l := low[i]
		if l.ended = len(rows) < s.run; len(rows) > 0 {
			last := rows[len(rows)-1].Key
			l.after, l.rows = order.Gap{Key: last, FewTies: !r.Sort.Tied(rows[max(0, len(rows)-leastPerRun)].Key, last)}, append(l.rows, rows...)
		}
	}
	return err
}

// meanBytes samples the rows.
func meanBytes(lists [][]Row) int {
	size, sampled := 0, 0
	for _, rows := range lists {
		for i := 0; i < len(rows); i, sampled = i+16, sampled+1 {
			for _, value := range rows[i].Values {
				switch value := value.(type) {
				case *sql.NullString:
					size += len(value.String)
				case *[]byte:
					size += len(*value)
				}
			}
		}
	}
	return size / max(sampled, 1)
}
