package node

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"
)

// dialer notices within seconds a connection whose other end has gone without a word.
var dialer = net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 4}}

// A connector makes the connections of one pool.
type connector struct {
	driver.Connector
	server *server
}

type socketKey struct{}

func (s mysqlStore) Open() (*sql.DB, error) {
	cfg := s.cfg.Clone()
	// Any other network has a dialer that the application has registered with the driver.
	if slices.Contains([]string{"tcp", "tcp4", "tcp6", "unix"}, cfg.Net) {
		cfg.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			made := ctx.Value(socketKey{}).(**socket)
			*made = newSocket(s.server, conn)
			return *made, nil
		}
	}
	plain, err := mysql.NewConnector(cfg)
	if err == nil {
		err = s.server.retain()
	}
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector{plain, s.server}), nil
}

// Close is called by the pool's.
func (c connector) Close() error { return c.server.release() }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.connect(ctx)
	if err == nil {
		return conn, nil
	}
	timeout, _ := errors.AsType[net.Error](err)
	// A dial may give up at the caller's deadline just before the context does.
	if deadline, bounded := ctx.Deadline(); bounded && !time.Now().Before(deadline) {
		err = context.DeadlineExceeded
	} else if ctx.Err() != nil {
		err = ctx.Err()
	} else if timeout != nil && timeout.Timeout() {
		// Later calls are spared this wait.
		go c.server.alive()
		err = errHung
	}
	return nil, err
}

func (c connector) connect(ctx context.Context) (driver.Conn, error) {
	if c.server.hung.Load() {
		return nil, errHung
	}
	var made *socket
	conn, err := c.Connector.Connect(context.WithValue(ctx, socketKey{}, &made))
	if err != nil {
		return nil, err
	}
	// A server that speaks only MySQL's protocol may not know these, and then keeps its abandoned statements.
	id, idErr := ask(ctx, conn, "SELECT CONNECTION_ID()")
	life, lifeErr := ask(ctx, conn, lifeQuery)
	if err = errors.Join(idErr, lifeErr); err == nil && made != nil {
		made.session.Store(&session{id, life})
	} else if _, answered := errors.AsType[*mysql.MySQLError](err); answered {
		err = nil
	}
	if made != nil && err == nil {
		level, _ := ask(ctx, conn, "SELECT /*!80000 @@transaction_isolation */ /*M! @@tx_isolation */") // it only saves a statement
		made.repeatable = level == "REPEATABLE-READ"
	}
	if proof := c.server.proof.Load(); proof != nil && err == nil {
		err = proof.Check(ask(ctx, conn, proof.Query))
	}
	if err != nil {
		_ = conn.Close() // the first failure is the one to report
		return nil, err
	}
	if made != nil {
		made.adopt(conn)
		c.server.keepSpare()
	}
	return conn, nil
}

// ask returns the one value of a query, as text.
func ask(ctx context.Context, conn driver.Conn, query string) (string, error) {
	rows, err := conn.(driver.QueryerContext).QueryContext(ctx, query, nil)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	row := make([]driver.Value, 1)
	err = rows.Next(row)
	if text, ok := row[0].([]byte); ok {
		return string(text), err
	}
	return fmt.Sprint(row[0]), err
}

// A Proof is a query for one value, and the judge of its outcome.
type Proof struct {
	Query string
	Check func(answer string, err error) error
}

// Require has each new connection pass a proof before it is used.
func (n *Node) Require(proof *Proof) {
	if store, ok := n.store.(mysqlStore); ok {
		store.server.proof.Store(proof)
	}
}
