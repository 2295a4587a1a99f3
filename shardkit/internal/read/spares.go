package read

import (
	"slices"
	"sync"

	"github.com/entshard/entshard/shardkit/internal/order"
)

// mostSpares bounds the rows whose destinations one call leaves to the next.
const mostSpares = 256

// spares are the destinations of an earlier call's rows. To make them anew is two fifths of a page's allocations.
type spares struct {
	columns []string
	mu      sync.Mutex
	values  [][]any
	used    int
	// projection is that of the columns under sort.
	projection *order.Projection
	sort       *order.Sort
}

// Recycle has rows scanned into the destinations of earlier calls, where entities keep none of them. After done,
// the Values of the reader's rows are no longer theirs.
func (r *Reader) Recycle() (done func()) {
	if !r.Plan.CopiesValues {
		return func() {}
	}
	pool := &r.Plan.Spares
	own, _ := pool.Get().(*spares)
	if own == nil || !slices.Equal(own.columns, r.Columns) {
		own = &spares{columns: r.Columns}
	}
	own.used, r.spares = 0, own
	return func() { pool.Put(own) }
}

// wholeRows returns the projection of the reader's columns and its sort's key.
func (r *Reader) wholeRows() *order.Projection {
	s := r.spares
	if s == nil {
		return r.Sort.Project(r.Columns)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.projection == nil || s.sort != r.Sort {
		s.projection, s.sort = r.Sort.Project(r.Columns), r.Sort
	}
	return s.projection
}

func (r *Reader) values() ([]any, error) {
	s := r.spares
	if s == nil {
		return r.NewValues()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used == len(s.values) {
		fresh, err := r.NewValues()
		if err != nil || s.used == mostSpares {
			return fresh, err
		}
		s.values = append(s.values, fresh)
	}
	s.used++
	return s.values[s.used-1], nil
}
