package node

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/singleflight"
)

// answerTimeout bounds a question to a server, unless its DSN has a longer timeout. One that leaves two unanswered,
// and is silent otherwise, hangs.
const answerTimeout = 3 * time.Second

var (
	errHung = errors.New("the server does not answer")
	epoch   = time.Now()
)

// A server is what all pools of one node know of it.
type server struct {
	name    string
	cfg     *mysql.Config
	timeout time.Duration
	// hung has calls fail at once, until the server answers again.
	hung atomic.Bool
	// heard is when it last sent anything, since the epoch.
	heard  atomic.Int64
	asking singleflight.Group
	// proof, unless nil, must hold before a connection is used.
	proof atomic.Pointer[Proof]

	// mu is shared by those who end a session, so that the last pool to close waits for them.
	mu sync.RWMutex
	// pools is the number that are open. While there is one, spare has a connection that no call can use up.
	pools   atomic.Int32
	spare   atomic.Pointer[sql.DB]
	warming atomic.Bool
}

func (s *server) retain() error {
	if s.pools.Add(1) > 1 {
		return nil
	}
	connector, err := mysql.NewConnector(s.cfg)
	if err != nil {
		return err
	}
	spare := sql.OpenDB(connector)
	spare.SetMaxOpenConns(1)
	s.spare.Store(spare)
	return nil
}

func (s *server) release() error {
	if s.pools.Add(-1) > 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.spare.Load().Close()
}

// keepSpare connects ahead of need, as a server in trouble may take no new connection.
func (s *server) keepSpare() {
	if s.spare.Load().Stats().OpenConnections == 0 && !s.warming.Swap(true) {
		go func() {
			defer s.warming.Store(false)
			s.silent(s.timeout)
		}()
	}
}

func (s *server) hear() { s.heard.Store(int64(time.Since(epoch))) }

func (s *server) heardWithin(span time.Duration) bool {
	return time.Since(epoch)-time.Duration(s.heard.Load()) < span
}

// silent asks the server for an answer. Any will do, even a refusal.
func (s *server) silent(timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	began := time.Now()
	if err := s.spare.Load().PingContext(ctx); !unanswered(err) {
		s.hear()
	}
	return !s.heardWithin(time.Since(began))
}

func unanswered(err error) bool {
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout() || errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH)
}

// alive reports whether the server answers anyone. It asks twice, as this process may itself have stood still.
func (s *server) alive() bool {
	if s.heardWithin(patience / 2) {
		return true
	}
	_, _, _ = s.asking.Do("", func() (any, error) {
		for range 2 {
			if s.hung.Load() || !s.silent(s.timeout) {
				return nil, nil
			}
		}
		s.hung.Store(true)
		slog.Warn("entshard: a node does not answer, so its calls fail until it does", "node", s.name)
		go s.awaitRecovery()
		return nil, nil
	})
	return !s.hung.Load()
}

func (s *server) awaitRecovery() {
	for s.silent(10 * s.timeout) {
		time.Sleep(patience / 10)
	}
	s.hung.Store(false)
}

// Print takes the driver's remarks, which would go to standard error. The errors that matter reach their callers.
func (s *server) Print(remarks ...any) {
	slog.Debug("entshard: the driver remarks", "node", s.name, "remark", fmt.Sprint(remarks...))
}
