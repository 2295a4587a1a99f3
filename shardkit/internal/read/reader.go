// Package read runs a plan's reads: one statement per node per step, merged into the order that one
// table would give.
package read

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/entshard/entshard/shardkit/internal/node"
	"github.com/entshard/entshard/shardkit/internal/order"
	"github.com/entshard/entshard/shardkit/internal/routing"
	"github.com/entshard/entshard/shardkit/internal/sqltext"
)

// A Reader reads the rows of a plan.
type Reader struct {
	Scope *node.Scope
	Plan  *routing.Plan
	// Sort is nil where the order does not matter.
	Sort *order.Sort
	// Columns are the caller's, and NewValues makes a row's destinations for them.
	Columns   []string
	NewValues func() ([]any, error)
	// Lock is a locking clause for counts and the reads of whole rows.
	Lock string
	// Guide, unless nil, tells which rows to read for pages and counts.
	Guide *Guide
	// Ranks, unless nil, may know counts.
	Ranks Ranks
	// floors has, for each target, the key up to which its rows have been skipped.
	floors []order.Key
	spares *spares
}

// Ranks answers from a rank index, in the reader's snapshot, unless that is unfit just now.
type Ranks interface {
	Count(ctx context.Context, r *Reader, ix *routing.Index) (total int, told bool, err error)
	// Skip returns a key for each target, and the number of rows up to those. All of them come before the offset.
	Skip(ctx context.Context, r *Reader, ix *routing.Index, offset int) (floors []order.Key, skipped int, err error)
}

func (r *Reader) rank() *routing.Index {
	if r.Ranks == nil || len(r.Plan.Targets) == 0 {
		return nil
	}
	return r.Plan.Rank(r.Sort)
}

// frozen runs work with a reader of one snapshot per node.
func (r *Reader) frozen(ctx context.Context, work func(*Reader) error) error {
	for {
		// A table that was truncated or rebuilt meanwhile needs a later snapshot.
		if err := r.inSnapshot(ctx, work); r.Scope != node.Pools || !node.NewerThanSnapshot(err) {
			return err
		}
	}
}

func (r *Reader) inSnapshot(ctx context.Context, work func(*Reader) error) error {
	snapshot, err := r.Scope.Snapshot(ctx, r.Plan.Nodes())
	if err != nil {
		return err
	}
	defer snapshot.Rollback()
	inner := *r
	inner.Scope = snapshot
	return work(&inner)
}

// A Row is a scanned row. Values is nil where only its key was read.
type Row struct {
	Key    order.Key
	Values []any
	// target is an index into the plan's targets.
	target int
	// prefix decides most comparisons without a look at the key.
	prefix int64
}

// longRun is the number of whole rows from which a table gets a statement to itself. A union costs MySQL a fifth more for each.
const longRun = 1000

// rows returns each branch's rows, sorted: whole rows, or only their keys.
func (r *Reader) rows(ctx context.Context, branches []branch, whole bool) ([][]Row, error) {
	s := step{branches: branches}
	var projection *order.Projection
	if whole {
		if len(r.Columns) > 0 {
			s.alone = longRun
		}
		s.tail, s.prepared, projection = r.Lock, r.Plan.ReadsPrepared && len(r.Columns) > 0, r.wholeRows()
	} else {
		projection = r.Sort.Project(nil)
	}
	lists := make([][]Row, len(branches))
	s.list, s.newScan = projection.List, func() func(*sql.Rows, any, func() int) error {
		scanner := projection.Scanner()
		return func(rows *sql.Rows, lead any, which func() int) (err error) {
			var row Row
			if whole {
				if row.Values, err = r.values(); err != nil {
					return err
				}
			}
			if row.Key, err = scanner.Scan(rows, lead, row.Values); err != nil {
				return err
			}
			if r.Sort != nil {
				row.prefix = r.Sort.Prefix(row.Key)
			}
			i := which()
			if row.target = branches[i].target; lists[i] == nil {
				lists[i] = make([]Row, 0, min(max(branches[i].limit, len(branches[i].ids)), mostPerRun))
			}
			lists[i] = append(lists[i], row)
			return nil
		}
	}
	if err := r.run(ctx, s); err != nil {
		return nil, err
	}
	if r.Sort != nil && (len(branches) != 1 || branches[0].limit == 0) {
		// SQL promises no order for the rows of a union. They do come sorted, which makes this cheap.
		for _, list := range lists {
			slices.SortFunc(list, r.compare)
		}
	}
	return lists, nil
}

func (r *Reader) compare(a, b Row) int {
	if a.prefix != b.prefix {
		return cmp.Compare(a.prefix, b.prefix)
	}
	return r.Sort.Compare(a.Key, b.Key)
}

// counts returns each branch's number of rows.
func (r *Reader) counts(ctx context.Context, branches []branch, counted string) ([]int, error) {
	counts := make([]int, len(branches))
	return counts, r.run(ctx, step{branches: branches, list: "COUNT(" + counted + ")", tail: r.Lock, newScan: func() func(*sql.Rows, any, func() int) error {
		return func(rows *sql.Rows, lead any, which func() int) error {
			var count int
			dests := []any{lead, &count}
			if lead == nil {
				dests = dests[1:]
			}
			err := rows.Scan(dests...)
			counts[which()] = count
			return err
		}
	}})
}

// Scan reads the columns from each target, under clauses such as GROUP BY. It calls visit for each
// row, from one goroutine per node.
func (r *Reader) Scan(ctx context.Context, columns []*order.Column, clauses string, visit func(order.Key) error) error {
	s := step{branches: r.everywhere(branch{}), tail: strings.TrimSpace(clauses + " " + r.Lock)}
	if slices.ContainsFunc(columns, (*order.Column).WeighsAnExpression) {
		// In a union, MySQL 8.4 gives the WEIGHT_STRING of an aggregate from another group's value.
		inner, outer := make([]string, len(columns)), make([]*order.Column, len(columns))
		for i, c := range columns {
			alias := sqltext.Quote(fmt.Sprint("entshard_", i))
			inner[i], outer[i] = c.SQL()+" AS "+alias, c.As(alias)
		}
		s.inner, columns = strings.Join(inner, ", "), outer
	}
	projection := order.Project(nil, columns)
	s.list = projection.List
	s.newScan = func() func(*sql.Rows, any, func() int) error {
		scanner := projection.Scanner()
		return func(rows *sql.Rows, lead any, _ func() int) error {
			key, err := scanner.Scan(rows, lead, nil)
			if err != nil {
				return err
			}
			return visit(key)
		}
	}
	return r.run(ctx, s)
}

// everywhere returns the branch once for each target.
func (r *Reader) everywhere(b branch) []branch { return b.on(r.Plan.All()) }

func (b branch) on(targets []int) []branch {
	branches := make([]branch, len(targets))
	for i := range branches {
		b.target = targets[i]
		branches[i] = b
	}
	return branches
}

// Table returns the table that a row was read from.
func (r *Reader) Table(row Row) *routing.Table { return r.Plan.Targets[row.target].Table }

// A Raw keeps what the driver scanned.
type Raw struct{ Value any }

// Scan implements sql.Scanner.
func (v *Raw) Scan(src any) error {
	if b, ok := src.([]byte); ok {
		src = bytes.Clone(b)
	}
	v.Value = src
	return nil
}

// ReadRaw has each row's Values be a *Raw for each of the columns.
func (r *Reader) ReadRaw(columns []string) {
	r.Columns, r.NewValues = columns, func() ([]any, error) {
		values, raws := make([]any, len(columns)), make([]Raw, len(columns))
		for i := range values {
			values[i] = &raws[i]
		}
		return values, nil
	}
}
