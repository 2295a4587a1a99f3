package engine

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	entsql "entgo.io/ent/dialect/sql"
	"entgo.io/ent/dialect/sql/sqlgraph"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/read"
	"github.com/entshard/entshard/shardkit/internal/routing"
	"github.com/entshard/entshard/shardkit/internal/sqltext"
)

// A Call is a repository's work on a view. It rides through ent as a predicate, so that privacy
// rules, interceptors and hooks run once and as usual. Where ent would write SQL, the call gets the
// filter that they left.
type Call struct {
	// Method is the name that an observer is told.
	Method string
	Pins   []routing.Pin
	// Through names the lookup or index table that finds the rows. The pins are then its key.
	Through string
	// Lock has the rows that are read locked until the transaction ends.
	Lock bool
	// Read returns the rows for an ent query. Without it they are all that pass the filter.
	Read func(ctx context.Context, r *read.Reader, spec *sqlgraph.QuerySpec) ([]read.Row, error)
	// Tally runs in place of an ent count.
	Tally func(ctx context.Context, r *read.Reader) (int, error)

	// AllShards lets an update or delete run although no key or ID confines it.
	AllShards bool
	// Written counts the rows of the batches that have succeeded.
	Written atomic.Int64
}

// capture is the context of the selector on which predicates are gathered.
type capture struct {
	context.Context //nolint:containedctx // it is one
	selector        *entsql.Selector
	call            *Call
	stale           time.Duration
}

// Predicate attaches the call to an ent query. Anywhere else, such as in a query derived from that
// one, it is the call's pins as plain conditions.
func (c *Call) Predicate(s *entsql.Selector) {
	if gathering, ok := s.Context().(*capture); ok && gathering.selector == s {
		gathering.call = c
		return
	}
	for _, pin := range c.Pins {
		s.Where(entsql.In(s.C(pin.Column), pin.Values...))
	}
}

// Stale returns the predicate that lets an ent query read replicas that lag by up to the bound.
func Stale(bound time.Duration) func(*entsql.Selector) {
	return func(s *entsql.Selector) {
		if gathering, ok := s.Context().(*capture); ok && gathering.selector == s {
			gathering.stale = bound
		}
	}
}

// gatherPredicates runs ent's predicates on a bare selector, and captures the call among them, if any.
func (s *Session) gatherPredicates(ctx context.Context, table string, predicate func(*entsql.Selector)) *capture {
	builder := entsql.Dialect(s.Dialect())
	gathering := &capture{Context: ctx, selector: builder.Select().From(builder.Table(table))}
	if predicate != nil {
		predicate(gathering.selector.WithContext(gathering))
	}
	return gathering
}

// planSelector returns the plan for what predicates have added to a bare selector.
func (s *Session) planSelector(ctx context.Context, table string, selector *entsql.Selector, pins []routing.Pin) (statement, error) {
	query, args := selector.Query()
	if err := selector.Err(); err != nil {
		return statement{}, err
	}
	if len(query) > len("SELECT * FROM ``")+len(table) {
		return s.route(ctx, query, args, pins...)
	}
	r, err := s.routeOf(ctx, table)
	if err != nil {
		return statement{}, err
	}
	plan, err := r.Plan(ctx, s.held(), table, nil, pins...)
	return statement{plan: plan}, err
}

// A serving reads for a call, and returns the number of rows that it found.
type serving func(context.Context, *Call, *read.Reader) (int, error)

// serve runs the call that is attached to a query, with a reader. Where there is none, or ent must
// run the query as its own, it calls own instead.
func (s *Session) serve(ctx context.Context, spec *sqlgraph.QuerySpec, method string, own func(context.Context, *Session) error, run serving) (err error) {
	gathered := &capture{}
	if spec.From == nil {
		gathered = s.gatherPredicates(ctx, spec.Node.Table, spec.Predicate)
	}
	if gathered.call != nil {
		method = cmp.Or(gathered.call.Method, method)
	}
	ctx, end := s.cluster.Observe(ctx, spec.Node.Table, method)
	defer end(&err)
	if gathered.stale > 0 {
		s = new(*s)
		s.stale = gathered.stale
	}
	if gathered.call == nil {
		return own(ctx, s)
	}
	for _, modify := range spec.Modifiers {
		modify(gathered.selector)
	}
	served := false
	err = s.persist(ctx, func(s *Session) error {
		st, lock, err := s.planCall(ctx, spec, gathered.selector, gathered.call)
		if served = st.plan != nil; err != nil || !served {
			return err
		}
		return s.readThrough(ctx, st, gathered.call, func(plan *routing.Plan, guide *read.Guide) (int, error) {
			s.readWithin(plan)
			r, err := s.reader(plan, lock)
			if err != nil {
				return 0, err
			}
			r.Guide = guide
			return run(ctx, gathered.call, r)
		})
	})
	if err == nil && !served {
		return own(ctx, s)
	}
	return err
}

// planCall returns a call's statement and its locking clause. That has no plan if the query has become more than a filter.
func (s *Session) planCall(ctx context.Context, spec *sqlgraph.QuerySpec, selector *entsql.Selector, call *Call) (st statement, lock string, err error) {
	if st, err = s.planSelector(ctx, spec.Node.Table, selector, call.Pins); err != nil {
		return st, "", err
	}
	var sel sqltext.Select
	if !st.text.Empty() {
		obstacle := ""
		if sel, obstacle = st.text.Select(); obstacle == "" && (sel.Columns != nil || sel.Count || sel.Limit >= 0) {
			obstacle = "a select list or limit of its own"
		}
		switch {
		case obstacle != "" && call.Read == nil && call.Tally == nil && !call.Lock:
			return statement{}, "", nil
		case obstacle != "":
			return st, "", fmt.Errorf("%w: a predicate or interceptor gave this read of %s %s; only conditions can be added", shardkit.ErrUnsupported, st.plan.Name, obstacle)
		}
	}
	switch {
	case !call.Lock:
		return st, sel.Lock, nil
	case st.plan.Broadcast:
		err = fmt.Errorf("%w: the rows of the broadcast type %s are on every node, and cannot be locked", shardkit.ErrCrossShard, st.plan.Name)
	case s.tx == nil:
		err = fmt.Errorf("%w: ForUpdate outside Tx would hold its locks for no time", shardkit.ErrUnsupported)
	}
	return st, forUpdate, err
}

// QueryNodes takes the place of sqlgraph.QueryNodes.
func (s *Session) QueryNodes(ctx context.Context, spec *sqlgraph.QuerySpec) error {
	if r := s.cluster.layout.Load().routes[spec.Node.Table]; r != nil && r.KeyOf != nil {
		// The entity needs its key to find its row again.
		spec.Node.AddColumnOnce(r.Key().Name)
	}
	var rows []read.Row
	assigned := func() {}
	own := func(ctx context.Context, s *Session) error { return sqlgraph.QueryNodes(ctx, s, spec) }
	err := s.serve(ctx, spec, "Query", own, func(ctx context.Context, call *Call, r *read.Reader) (_ int, err error) {
		r.Columns, r.NewValues = spec.Node.Columns, func() ([]any, error) { return spec.ScanValues(spec.Node.Columns) }
		if assigned = r.Recycle(); call.Read != nil {
			rows, err = call.Read(ctx, r, spec)
		} else if rows, err = r.All(ctx); spec.Limit > 0 {
			rows = rows[:min(spec.Limit, len(rows))]
		}
		return len(rows), err
	})
	for i := 0; i < len(rows) && err == nil; i++ {
		err = spec.Assign(spec.Node.Columns, rows[i].Values)
	}
	assigned()
	return err
}

// CountNodes takes the place of sqlgraph.CountNodes.
func (s *Session) CountNodes(ctx context.Context, spec *sqlgraph.QuerySpec) (count int, err error) {
	own := func(ctx context.Context, s *Session) (err error) {
		count, err = sqlgraph.CountNodes(ctx, s, spec)
		return err
	}
	err = s.serve(ctx, spec, "Count", own, func(ctx context.Context, call *Call, r *read.Reader) (_ int, err error) {
		if call.Tally != nil {
			count, err = call.Tally(ctx, r)
		} else {
			count, err = r.Count(ctx)
		}
		return count, err
	})
	return count, err
}
