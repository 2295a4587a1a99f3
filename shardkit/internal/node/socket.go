package node

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// patience is how long a socket waits before its server is asked for a sign of life.
const patience = time.Second

// A socket is one connection to a server. It gives up when the server hangs, and has the server end a statement
// whose answer nobody waits for any more. The driver does neither.
type socket struct {
	net.Conn
	// rawConn lets the driver check an idle connection.
	rawConn
	server *server
	// session is nil until the connection is ready.
	session atomic.Pointer[session]
	// waiting counts the reads and writes under way. The latest of them began at since, and read says whether it was a read.
	waiting atomic.Int32
	since   atomic.Int64
	read    atomic.Bool
	// The alarm stays armed from one wait to the next, because to set a timer may wake a thread.
	alarm  *time.Timer
	armed  atomic.Bool
	ending sync.Once
	closed atomic.Bool
	// repeatable says that its transactions are at REPEATABLE READ without being told.
	repeatable bool
	// user is the driver's connection over it, once that is ready.
	user atomic.Value
}

type rawConn = syscall.Conn

// sockets has the socket under each of the driver's connections.
var sockets sync.Map

func (c *socket) adopt(conn driver.Conn) {
	c.user.Store(conn)
	if sockets.Store(conn, c); c.closed.Load() {
		sockets.Delete(conn)
	}
}

// socketOf returns nil for a connection that entshard has not dialled.
func socketOf(conn *sql.Conn) (found *socket) {
	_ = conn.Raw(func(driverConn any) error { // a closed one has none
		if known, ok := sockets.Load(driverConn); ok {
			found = known.(*socket)
		}
		return nil
	})
	return found
}

// needed leaves out of a transaction's options a level that the session has anyway, which saves a round trip.
func (c *socket) needed(opts *sql.TxOptions) *sql.TxOptions {
	if c != nil && c.repeatable && opts != nil && opts.Isolation == sql.LevelRepeatableRead {
		return &sql.TxOptions{ReadOnly: opts.ReadOnly}
	}
	return opts
}

// watch drops the connection if the context ends before stop is called, and returns the context for the driver. That
// one never ends: for one that can, the driver and database/sql each wake a goroutine, a fifth of a short read.
func (c *socket) watch(ctx context.Context) (_ context.Context, stop func() bool) {
	if c == nil || ctx.Done() == nil || ctx.Err() != nil {
		return ctx, nil
	}
	return context.Background(), context.AfterFunc(ctx, func() { _ = c.Close() }) // its user gets the error
}

// within runs work that takes no context, and drops the connection if that outlasts the context by the patience.
// To cut a commit off at once would leave most of them in doubt.
func (c *socket) within(ctx context.Context, work func() error) error {
	if c == nil || ctx.Done() == nil {
		return work()
	}
	done, cut := make(chan struct{}), make(chan bool, 1)
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-done:
			cut <- false
		case <-time.After(patience):
			cut <- c.Conn.Close() == nil
		}
	})
	err := work()
	if close(done); !stop() && <-cut && err != nil {
		return unawaited{ctx.Err()}
	}
	return err
}

// An unawaited is the error of a context that ended after a statement had been sent.
type unawaited struct{ error }

func (u unawaited) Unwrap() error { return u.error }

func newSocket(s *server, conn net.Conn) *socket {
	c := &socket{Conn: conn, rawConn: conn.(rawConn), server: s}
	c.alarm = time.AfterFunc(time.Hour, c.worry)
	c.alarm.Stop()
	return c
}

func (c *socket) worry() {
	if c.armed.Store(false); c.waiting.Load() == 0 {
		return
	}
	switch waited := time.Since(epoch) - time.Duration(c.since.Load()); {
	case waited < patience:
		c.arm(patience - waited)
	case c.server.alive():
		c.arm(patience)
	case c.waiting.Load() > 0:
		_ = c.Conn.Close() // its user gets the error
	}
}

func (c *socket) arm(after time.Duration) {
	if !c.armed.Swap(true) {
		c.alarm.Reset(after)
	}
}

func (c *socket) await(reading bool, transfer func([]byte) (int, error), data []byte) (int, error) {
	c.read.Store(reading)
	c.since.Store(int64(time.Since(epoch)))
	c.waiting.Add(1)
	c.arm(patience)
	n, err := transfer(data)
	c.waiting.Add(-1)
	return n, err
}

func (c *socket) Read(data []byte) (int, error) {
	n, err := c.await(true, c.Conn.Read, data)
	if err != nil {
		c.abandon()
	} else {
		c.server.hear()
	}
	return n, err
}

func (c *socket) Write(data []byte) (int, error) {
	if c.server.hung.Load() {
		// With nothing sent, the driver lets go of the connection and asks for another.
		return 0, errHung
	}
	return c.await(false, c.Conn.Write, data)
}

// Close follows a write if the driver has said goodbye.
func (c *socket) Close() error {
	if c.read.Load() {
		c.abandon()
	}
	c.closed.Store(true)
	sockets.Delete(c.user.Load())
	return c.Conn.Close()
}

func (c *socket) abandon() {
	if own := c.session.Load(); own != nil {
		c.ending.Do(func() { c.server.end(*own) })
	}
}
