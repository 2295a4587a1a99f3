// Package read runs a plan's reads: one statement per node per step, merged into the order that one
// table would give.
package read

import (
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

// A statement is split at these sizes, which lie below SQLite's limits and MySQL's packet size.
const (
	maxBranches = 400
	maxArgs     = 30_000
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
}

// A Row is a scanned row. Values is nil where only its key was read.
type Row struct {
	Key    order.Key
	Values []any
	// target is an index into the plan's targets.
	target int
}

// A branch is one table's SELECT within its node's statement.
type branch struct {
	target int
	// after and upTo bound the keys, where they have one. UpTo is inclusive.
	after order.Gap
	upTo  order.Key
	ids   []any
	// A branch with a limit is sorted.
	offset, limit int
}

// A step is the same SELECT on several tables.
type step struct {
	branches []branch
	list     string
	// tail follows each branch.
	tail     string
	prepared bool
	// newScan is called once per statement. Its result reads a row, of which lead takes the first
	// column if it is not nil; which then returns the row's branch.
	newScan func() func(rows *sql.Rows, lead any, which func() int) error
}

// run sends each node its branches as one UNION ALL, the nodes in parallel.
func (r *Reader) run(ctx context.Context, s step) error {
	var nodes node.Nodes
	var byNode [][]int
	for i, b := range s.branches {
		n := r.Plan.Targets[b.target].Node
		at := slices.Index(nodes, n)
		if at < 0 {
			at, nodes, byNode = len(nodes), append(nodes, n), append(byNode, nil)
		}
		byNode[at] = append(byNode[at], i)
	}
	return nodes.Each(ctx, func(ctx context.Context, at int, n *node.Node) error {
		for pending := byNode[at]; len(pending) > 0; {
			statement, taken := r.union(n, s, pending)
			statement.Prepared = s.prepared
			if err := r.scan(ctx, n, s, statement, pending[:taken], len(pending) > 1); err != nil {
				return err
			}
			pending = pending[taken:]
		}
		return nil
	})
}

func (r *Reader) scan(ctx context.Context, n *node.Node, s step, statement node.Statement, branches []int, tagged bool) error {
	var tag branchTag
	var lead any
	if tagged {
		lead = &tag
		tag.count = len(branches)
	}
	scan, which := s.newScan(), func() int { return branches[tag.index] }
	return r.Scope.Query(ctx, n, statement, func(rows *sql.Rows) error { return scan(rows, lead, which) })
}

// A branchTag scans the leading column that tells which branch of a union a row came from.
type branchTag struct{ index, count int }

func (t *branchTag) Scan(src any) error {
	index, ok := src.(int64)
	if !ok || index < 0 || index >= int64(t.count) {
		return fmt.Errorf("%v is not the number of a branch", src)
	}
	t.index = int(index)
	return nil
}

// union returns one statement for as many of the branches as fit.
func (r *Reader) union(n *node.Node, s step, branches []int) (statement node.Statement, taken int) {
	b := sqltext.NewBuilder(min(len(branches), maxBranches) * (len(s.list) + 200))
	if len(branches) == 1 {
		only := s.branches[branches[0]]
		r.writeBranch(b.Write("SELECT "), s, only)
		return node.Statement{SQL: b.String(), Args: b.Args, Tables: r.Plan.Targets[only.target].Traced}, 1
	}
	one := sqltext.NewBuilder(len(s.list) + 200)
	for _, i := range branches[:min(len(branches), maxBranches)] {
		branch := s.branches[i]
		open, shut := "", ""
		if n.MySQL() {
			open, shut = "(", ")"
		} else if branch.limit > 0 || s.tail != "" {
			open, shut = "SELECT * FROM (", ")"
		}
		one.Reset()
		r.writeBranch(one.Write(open).Write("SELECT ").Int(taken).Write(", "), s, branch)
		if taken > 0 && len(b.Args)+len(one.Args) > maxArgs {
			break
		}
		if taken++; taken > 1 {
			b.Write(" UNION ALL ")
		}
		b.Append(one).Write(shut)
		if name := r.Plan.Targets[branch.target].Name; len(statement.Tables) == 0 || statement.Tables[len(statement.Tables)-1] != name {
			statement.Tables = append(statement.Tables, name)
		}
	}
	statement.SQL, statement.Args = b.String(), b.Args
	return statement, taken
}

func (r *Reader) writeBranch(b *sqltext.Builder, s step, branch branch) {
	where := r.Plan.WriteFrom(b.Write(s.list), r.Plan.Targets[branch.target])
	if branch.ids != nil {
		where.And().In(r.Plan.ID.Name, branch.ids)
	}
	if branch.after.Key != nil {
		r.Sort.WriteAfter(where.And(), branch.after)
	}
	if branch.upTo != nil {
		r.Sort.Reverse().WriteAfter(where.And(), order.Gap{Key: branch.upTo, Before: true})
	}
	if branch.limit > 0 {
		b.Write(r.Sort.OrderBy()).Write(" LIMIT ").Int(branch.limit)
	}
	if branch.offset > 0 {
		b.Write(" OFFSET ").Int(branch.offset)
	}
	if s.tail != "" {
		b.Write(" ").Write(s.tail)
	}
}

// rows returns each branch's rows, sorted: whole rows, or only their keys.
func (r *Reader) rows(ctx context.Context, branches []branch, whole bool) ([][]Row, error) {
	s, columns := step{branches: branches}, []string(nil)
	if whole {
		s.tail, s.prepared, columns = r.Lock, r.Plan.ReadsPrepared && len(r.Columns) > 0, r.Columns
	}
	projection := r.Sort.Project(columns)
	lists := make([][]Row, len(branches))
	s.list, s.newScan = projection.List, func() func(*sql.Rows, any, func() int) error {
		scanner := projection.Scanner()
		return func(rows *sql.Rows, lead any, which func() int) (err error) {
			var row Row
			if whole {
				if row.Values, err = r.NewValues(); err != nil {
					return err
				}
			}
			if row.Key, err = scanner.Scan(rows, lead, row.Values); err != nil {
				return err
			}
			i := which()
			if row.target = branches[i].target; lists[i] == nil {
				lists[i] = make([]Row, 0, min(max(branches[i].limit, len(branches[i].ids)), 1024))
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

func (r *Reader) compare(a, b Row) int { return r.Sort.Compare(a.Key, b.Key) }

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
	projection := order.Project(nil, columns)
	s := step{branches: r.everywhere(branch{}), list: projection.List, tail: strings.TrimSpace(clauses + " " + r.Lock)}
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
func (r *Reader) everywhere(b branch) []branch {
	branches := make([]branch, len(r.Plan.Targets))
	for b.target = range branches {
		branches[b.target] = b
	}
	return branches
}
