package read

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/entshard/entshard/shardkit/internal/node"
	"github.com/entshard/entshard/shardkit/internal/order"
	"github.com/entshard/entshard/shardkit/internal/sqltext"
)

// A statement is split at these sizes, which lie below SQLite's limits and MySQL's packet size.
const (
	maxBranches = 400
	maxArgs     = 30_000
)

// fitsOneUnion reports whether a step with no values of its own surely sends each node one statement.
func (r *Reader) fitsOneUnion() bool {
	return len(r.Plan.Targets) <= maxBranches && r.Plan.Args() <= maxArgs
}

// A branch is one table's SELECT within its node's statement.
type branch struct {
	target int
	// after and upTo bound the keys, where they have one. UpTo is inclusive.
	after order.Gap
	upTo  order.Key
	// horizon, unless nil, bounds the first value of the keys.
	horizon any
	ids     []any
	// A branch with a limit is sorted.
	offset, limit int
	// keysFirst skips the offset in the index alone, and joins the rows to what is left.
	keysFirst bool
}

// A step is the same SELECT on several tables.
type step struct {
	branches []branch
	list     string
	// inner, if set, is the select list of a derived table, from which list then reads.
	inner string
	// tail follows each branch.
	tail     string
	prepared bool
	unhinted bool
	// alone, if positive, is the limit from which a branch gets a statement to itself.
	alone int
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
		for s, pending := s, byNode[at]; len(pending) > 0; {
			together := pending
			if s.branches[pending[0]].limit >= s.alone && s.alone > 0 {
				together = pending[:1]
			}
			statement, taken := r.union(n, s, together)
			statement.Prepared = s.prepared
			switch err := r.scan(ctx, n, s, statement, pending[:taken], len(together) > 1); {
			case err == nil:
				pending = pending[taken:]
			case node.NoIndex(err) && !s.unhinted:
				r.Plan.ForgetHints()
				s.unhinted = true
			default:
				return err
			}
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
	if b.Write(s.list); s.inner != "" {
		b.Write(" FROM (SELECT ").Write(s.inner)
		defer b.Write(") AS `partial`")
	}
	if branch.keysFirst {
		id := sqltext.Quote(r.Plan.ID.Name)
		b.Write(" FROM ").Ident(r.Plan.Targets[branch.target].Name).Write(" JOIN (SELECT " + id + " AS `entshard_key`")
		defer func() { b.Write(") AS `page` ON " + id + " = `entshard_key`").Write(r.Sort.OrderBy()) }()
	}
	target, hint := r.Plan.Targets[branch.target], ""
	if branch.limit > 0 && !s.unhinted {
		hint = r.Plan.Hint(target, r.Sort)
	}
	where := r.Plan.WriteFrom(b, target, hint)
	if branch.ids != nil {
		where.And().In(r.Plan.ID.Name, branch.ids)
	}
	if branch.after.Key != nil {
		r.Sort.WriteAfter(where.And(), branch.after)
	}
	if branch.upTo != nil {
		r.Sort.Reverse().WriteAfter(where.And(), order.Gap{Key: branch.upTo, Before: true})
	}
	if branch.horizon != nil {
		r.Sort.WriteWithin(where.And(), branch.horizon)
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
