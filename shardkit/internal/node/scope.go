package node

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// borrowTimeout bounds the wait for a connection by one who holds a transaction, since two such
// holders may each have what the other waits for.
const borrowTimeout = 10 * time.Second

// A Scope is a set of open transactions, at most one per node. A statement runs in its node's
// transaction if the scope or one around it has one, and on the pool otherwise. Nil is the scope
// with none.
type Scope struct {
	outer *Scope
	txs   []*transaction
	depth int
}

type transaction struct {
	node *Node
	tx   *sql.Tx
	conn *sql.Conn
	// savepoint is set, and conn is not, where tx belongs to an outer scope.
	savepoint string
	*course
}

// A course is what a transaction shares with its savepoints.
type course struct {
	// used says that a statement has run in it, other than one whose table was missing.
	used   atomic.Bool
	life   context.Context //nolint:containedctx // the one that tx began under
	socket *socket
	// cut is the error of a statement's context, whose end has cost the transaction its connection.
	cut atomic.Pointer[error]
}

// explain replaces the error of a transaction that has been rolled back because a context ended.
func (t *transaction) explain(err error) error {
	if !errors.Is(err, sql.ErrTxDone) {
		return err
	} else if cut := t.cut.Load(); cut != nil {
		return fmt.Errorf("an earlier statement has ended the transaction: %w", *cut)
	}
	return cmp.Or(t.life.Err(), err)
}

func (s *Scope) held(n *Node) *transaction {
	for ; s != nil; s = s.outer {
		for _, t := range s.txs {
			if t.node == n {
				return t
			}
		}
	}
	return nil
}

// Holds reports whether the scope has a transaction on the node.
func (s *Scope) Holds(n *Node) bool { return s.held(n) != nil }

func (s *Scope) borrow(ctx context.Context, n *Node) (*sql.Conn, error) {
	wait := ctx
	if s != nil {
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, borrowTimeout)
		defer cancel()
	}
	conn, err := n.DB.Conn(wait)
	if err != nil && wait.Err() != nil && ctx.Err() == nil {
		err = passing{fmt.Errorf("no connection came free in %s while a transaction was open; raise max_conns", borrowTimeout)}
	}
	return conn, n.Fail("connect", err)
}

// Snapshot returns a scope in which each node's reads all see one state. End it with Rollback.
func (s *Scope) Snapshot(ctx context.Context, nodes Nodes) (*Scope, error) {
	return s.Begin(ctx, nodes, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
}

// BeginGapless returns a transaction that locks no gaps, and keeps no lock on a row that it only looks at.
func BeginGapless(ctx context.Context, n *Node) (*Scope, error) {
	options := &sql.TxOptions{}
	if n.MySQL() {
		options.Isolation = sql.LevelReadCommitted
	}
	return Pools.Begin(ctx, Nodes{n}, options)
}

// Begin returns a scope with a transaction on each node, or a savepoint where s has one already.
// Connections are taken in the order of node names, so that small pools cannot deadlock.
func (s *Scope) Begin(ctx context.Context, nodes Nodes, opts *sql.TxOptions) (*Scope, error) {
	inner := &Scope{outer: s}
	if s != nil {
		inner.depth = s.depth + 1
	}
	nodes = nodes.ByName()
	err := inner.connect(ctx, nodes, opts, firstPatience)
	for patience := 2 * firstPatience; errors.Is(err, errCrowded); patience *= 2 {
		inner.Rollback()
		err = inner.connect(ctx, nodes, opts, patience)
	}
	if err == nil {
		err = inner.begin(ctx, nodes, opts)
	}
	if err == nil {
		err = inner.passGates(ctx)
	}
	if err != nil {
		inner.Rollback()
		return nil, err
	}
	return inner, nil
}

// A user's transaction takes its node out of order, and may then want a connection that Begin holds.
// So Begin gives back all that it has whenever the next one keeps it waiting, each time for longer.
const firstPatience = 250 * time.Millisecond

var errCrowded = errors.New("a pool is in use")

func (s *Scope) connect(ctx context.Context, nodes Nodes, opts *sql.TxOptions, patience time.Duration) error {
	for _, n := range nodes {
		if outer := s.outer.held(n); outer != nil {
			if opts == nil || !opts.ReadOnly {
				s.txs = append(s.txs, &transaction{node: n, tx: outer.tx, course: outer.course, savepoint: fmt.Sprintf("entshard_%d", s.depth)})
			}
			continue
		}
		wait, cancel := ctx, func() {}
		if len(s.txs) > 0 && s.outer == nil {
			wait, cancel = context.WithTimeoutCause(ctx, patience, errCrowded)
		}
		conn, err := s.outer.borrow(wait, n)
		if cancel(); err != nil && errors.Is(context.Cause(wait), errCrowded) {
			return errCrowded
		} else if err != nil {
			return err
		}
		s.txs = append(s.txs, &transaction{node: n, conn: conn, course: &course{life: ctx, socket: socketOf(conn)}})
	}
	return nil
}

func (s *Scope) begin(ctx context.Context, nodes Nodes, opts *sql.TxOptions) error {
	// SQLite takes its one write lock at BEGIN, so there the order matters too.
	inOrder := len(nodes) > 0 && !nodes[0].MySQL()
	return errors.Join(s.each(inOrder, func(t *transaction) (err error) {
		if t.savepoint != "" {
			_, err = t.tx.ExecContext(ctx, "SAVEPOINT "+t.savepoint)
		} else {
			t.tx, err = t.conn.BeginTx(ctx, t.socket.needed(opts))
		}
		if errors.Is(err, driver.ErrBadConn) {
			err = cmp.Or(ctx.Err(), err) // it may have ended just as the connection was made
		}
		return t.node.Fail("begin", t.explain(err))
	})...)
}

// Gate is an empty table that a cut-over locks before any other. A transaction that reads it first is waited
// for as a whole. Otherwise the cut-over could take one of its tables and wait for the other, and the server
// would end the deadlock by failing the transaction.
const Gate = "entshard_gate"

func (s *Scope) passGates(ctx context.Context) error {
	for _, t := range s.txs {
		if t.savepoint != "" || !t.node.Gated.Load() {
			continue
		}
		if _, err := t.tx.ExecContext(ctx, "SELECT 1 FROM "+Gate+" LIMIT 0"); err != nil && !Outdated(err) {
			return t.node.Fail("begin", err)
		}
	}
	return nil
}

// Used reports whether any statement has run in the scope's transactions.
func (s *Scope) Used() bool {
	return slices.ContainsFunc(s.txs, func(t *transaction) bool { return t.used.Load() })
}

// each runs the step on every transaction, whatever becomes of the others.
func (s *Scope) each(inOrder bool, step func(*transaction) error) []error {
	errs := make([]error, len(s.txs))
	var group sync.WaitGroup
	for i, t := range s.txs {
		if inOrder || i == len(s.txs)-1 {
			errs[i] = step(t)
		} else {
			group.Go(func() { errs[i] = step(t) })
		}
	}
	group.Wait()
	return errs
}

// An Outcome is what became of one node's transaction.
type Outcome uint8

// The outcomes of a commit.
const (
	RolledBack Outcome = iota
	Committed
	// Unknown is a commit whose answer was lost.
	Unknown
)

// CommitFirst commits on one node, and leaves the others open.
func (s *Scope) CommitFirst(n *Node) error {
	at := slices.IndexFunc(s.txs, func(t *transaction) bool { return t.node == n })
	first := Scope{txs: []*transaction{s.txs[at]}}
	s.txs = slices.Delete(s.txs, at, at+1)
	_, err := first.Commit()
	return err
}

// Commit commits on every node, and tells what became of each.
func (s *Scope) Commit() (map[*Node]Outcome, error) {
	errs := s.each(false, func(t *transaction) error {
		if t.savepoint != "" {
			_, err := t.tx.ExecContext(context.Background(), "RELEASE SAVEPOINT "+t.savepoint)
			return t.node.Fail("commit", t.explain(err))
		}
		defer t.conn.Close()
		err := t.explain(t.socket.within(t.life, t.tx.Commit))
		if outcome(err) == Unknown {
			return Doubt(t.node.Fail("commit", err))
		}
		return t.node.Fail("commit", err)
	})
	outcomes := make(map[*Node]Outcome, len(errs))
	for i, err := range errs {
		outcomes[s.txs[i].node] = outcome(err)
	}
	s.txs = nil
	return outcomes, errors.Join(errs...)
}

func outcome(err error) Outcome {
	switch {
	case err == nil:
		return Committed
	case errors.As(err, new(unawaited)):
		return Unknown
	// The last three come before anything is sent.
	case Deadlocked(err), errors.Is(err, sql.ErrTxDone), errors.Is(err, driver.ErrBadConn), ended(err):
		return RolledBack
	}
	return Unknown
}

// Rollback ends whatever is still open. It reports nothing: a failed rollback costs the connection,
// and the server then rolls back by itself.
func (s *Scope) Rollback() {
	s.each(false, func(t *transaction) error {
		switch {
		case t.savepoint != "":
			if _, err := t.tx.ExecContext(context.Background(), "ROLLBACK TO SAVEPOINT "+t.savepoint); err != nil {
				// The outer transaction must not commit half of what the savepoint guarded.
				_ = t.tx.Rollback()
			}
			return nil
		case t.tx != nil:
			_ = t.tx.Rollback()
		}
		return t.conn.Close()
	})
	s.txs = nil
}
