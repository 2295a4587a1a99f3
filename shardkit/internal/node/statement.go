package node

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/trace"
)

// A Statement is SQL for one node.
type Statement struct {
	SQL  string
	Args []any
	// Tables are the physical tables that it is aimed at, for tracing.
	Tables []string
	// Prepared has a query's rows sent in binary, at the cost of a second round trip.
	Prepared bool
}

// Exec runs a statement that returns no rows.
func (s *Scope) Exec(ctx context.Context, n *Node, st Statement) (result sql.Result, err error) {
	var r run
	err = s.send(ctx, n, st, &r, "write", func(bare context.Context) (err error) {
		// A call whose context has ended sends nothing.
		r.commits = r.held == nil && bare.Err() == nil
		result, err = r.conn.ExecContext(bare, st.SQL, st.Args...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return result, r.finish("write", nil)
}

// send starts a run, and finishes it only if the statement fails.
func (s *Scope) send(ctx context.Context, n *Node, st Statement, r *run, op string, transmit func(context.Context) error) error {
	for tries := 1; ; tries++ {
		bare, err := s.start(ctx, n, st, r)
		if err != nil {
			return err
		}
		if err = transmit(bare); err == nil {
			return nil
		}
		// Nothing is sent on a bad connection. A pool would try another.
		r.commits = r.commits && !errors.Is(err, driver.ErrBadConn)
		if err = r.finish(op, err); !errors.Is(err, driver.ErrBadConn) || r.held != nil || tries == 3 {
			return err
		}
	}
}

type rehearsalKey struct{}

// Rehearse returns a context under which Query sends nothing, and finds no row.
func Rehearse(ctx context.Context, note func(shardkit.Statement)) context.Context {
	return context.WithValue(ctx, rehearsalKey{}, note)
}

// Query runs a statement and calls scan for each row.
func (s *Scope) Query(ctx context.Context, n *Node, st Statement, scan func(*sql.Rows) error) error {
	if note, rehearsed := ctx.Value(rehearsalKey{}).(func(shardkit.Statement)); rehearsed {
		note(shardkit.Statement{Node: n.Name, Tables: st.Tables, SQL: st.SQL})
		return nil
	}
	rows, err := s.Rows(ctx, n, st)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows.Rows); err != nil {
			return n.Fail("query", rows.run.explain(err))
		}
	}
	return rows.Err()
}

// Rows runs a statement and leaves its rows to the caller, who closes them.
func (s *Scope) Rows(ctx context.Context, n *Node, st Statement) (*Rows, error) {
	rows := new(Rows)
	r := &rows.run
	err := s.send(ctx, n, st, r, "query", func(bare context.Context) (err error) {
		if !st.Prepared {
			rows.Rows, err = r.conn.QueryContext(bare, st.SQL, st.Args...) //nolint:rowserrcheck // the caller's job
		} else if r.prepared, err = r.conn.PrepareContext(bare, st.SQL); err == nil {
			rows.Rows, err = r.prepared.QueryContext(bare, st.Args...) //nolint:rowserrcheck // the caller's job
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// Rows are sql.Rows whose errors name the node.
type Rows struct {
	*sql.Rows
	run    run
	closed bool
}

// Err returns the error that ended the rows, if any.
func (r *Rows) Err() error { return r.run.node.Fail("query", r.run.explain(r.Rows.Err())) }

// Scan is that of sql.Rows.
func (r *Rows) Scan(dest ...any) error { return r.run.explain(r.Rows.Scan(dest...)) }

// Columns is that of sql.Rows.
func (r *Rows) Columns() ([]string, error) {
	names, err := r.Rows.Columns()
	return names, r.run.explain(err)
}

// ColumnTypes is that of sql.Rows.
func (r *Rows) ColumnTypes() ([]*sql.ColumnType, error) {
	types, err := r.Rows.ColumnTypes()
	return types, r.run.explain(err)
}

// Close closes the rows and frees their connection.
func (r *Rows) Close() error {
	if r.closed {
		return nil
	}
	r.closed = true
	err := r.Rows.Close()
	if err == nil {
		err = r.Rows.Err()
	}
	return r.run.finish("query", err)
}

// A run is a statement under way.
type run struct {
	node *Node
	conn interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
		PrepareContext(context.Context, string) (*sql.Stmt, error)
	}
	prepared *sql.Stmt
	held     *transaction
	borrowed *sql.Conn
	report   func(error)
	commits  bool
	ctx      context.Context //nolint:containedctx // the statement's
	socket   *socket
	// unwatch, unless nil, reports false if the context has ended.
	unwatch func() bool
}

// start takes the connection, so that a write that only waited for one is not in doubt. It returns the context for the driver.
func (s *Scope) start(ctx context.Context, n *Node, st Statement, r *run) (_ context.Context, err error) {
	*r = run{node: n, ctx: ctx, held: s.held(n)}
	if observe := trace.From[shardkit.Statement](ctx); observe != nil {
		trace.RoundsOf(ctx).Add(1)
		began, text, tables, args := time.Now(), st.SQL, st.Tables, st.Args
		r.report = func(err error) {
			observe(shardkit.Statement{Node: n.Name, Tables: tables, SQL: text, Args: args, Outcome: shardkit.Outcome{Duration: time.Since(began), Err: err}})
		}
	}
	if r.held != nil {
		r.conn, r.socket = r.held.tx, r.held.socket
	} else if r.borrowed, err = s.borrow(ctx, n); err != nil {
		return nil, r.finish("connect", err)
	} else {
		r.conn, r.socket = r.borrowed, socketOf(r.borrowed)
	}
	ctx, r.unwatch = r.socket.watch(ctx)
	return ctx, nil
}

// explain replaces whatever comes of a connection that was dropped because a context ended.
func (r *run) explain(err error) error {
	if err == nil || errors.As(err, new(*mysql.MySQLError)) || errors.As(err, new(sqliteError)) {
		return err
	} else if r.held != nil {
		return cmp.Or(r.ctx.Err(), r.held.life.Err(), err)
	}
	return cmp.Or(r.ctx.Err(), err)
}

func (r *run) finish(op string, err error) error {
	if r.prepared != nil {
		_ = r.prepared.Close() // the server sends no answer to this
	}
	if err = r.explain(err); r.unwatch != nil && !r.unwatch() {
		_ = r.socket.Close() // the watcher may not have got to it, and no commit must slip through first
		if r.held != nil {
			err = cmp.Or(err, r.ctx.Err()) // the transaction is lost, even if the statement was not
			r.held.cut.Store(new(r.ctx.Err()))
			_ = r.held.tx.Rollback()
		} else {
			_ = r.borrowed.Raw(func(any) error { return driver.ErrBadConn }) // keeps it out of the pool
		}
	}
	if r.borrowed != nil {
		_ = r.borrowed.Close() // only returns it to the pool
	}
	if r.held != nil && !Outdated(err) {
		r.held.used.Store(true)
		err = r.held.explain(err)
	}
	if r.held != nil && Deadlocked(err) {
		// The server has dropped the transaction. Later statements must not run outside it.
		_ = r.held.tx.Rollback()
	}
	if r.commits && err != nil {
		err = r.node.failWrite(op, err)
	}
	err = r.node.Fail(op, err)
	if r.report != nil {
		r.report(err)
	}
	return err
}

// Affected returns the number of rows that a statement has matched.
func Affected(result sql.Result, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	n, err := result.RowsAffected()
	return int(n), err
}
