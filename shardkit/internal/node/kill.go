package node

import (
	"context"
	"log/slog"
	"strings"
	"time"
)

// A session is a connection as its server knows it. Another server, or this one after a restart, may give its
// number to someone else.
type session struct{ id, life string }

// lifeQuery names a server and its start, which is in the upper bits of UUID_SHORT.
const lifeQuery = "SELECT CONCAT_WS(' ', VERSION(), @@hostname, @@port, UUID_SHORT() >> 24)"

// MariaDB keeps a table with broken triggers if it is killed while it opens that table, and then refuses writes to it.
// So a session there gets time to take up its statement, and to get past its tables' opening.
const (
	openingPause = 100 * time.Millisecond
	openingQuery = `SELECT COUNT(*) FROM information_schema.processlist WHERE id = ?
		AND state REGEXP '(?i)^(starting|init|checking permissions|opening|waiting for .*(metadata lock|flush))'`
)

// end has the server drop a session, with its statement and its transaction.
func (s *server) end(own session) {
	if s.hung.Load() || !s.mu.TryRLock() {
		return
	}
	go func() {
		defer s.mu.RUnlock()
		if strings.Contains(own.life, "MariaDB") {
			s.awaitOpening(own)
		}
		s.kill(own)
	}()
}

func (s *server) awaitOpening(own session) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*s.timeout)
	defer cancel()
	for began, opening := time.Now(), true; opening && time.Since(began) < s.timeout; {
		time.Sleep(openingPause)
		if s.spare.Load().QueryRowContext(ctx, openingQuery, own.id).Scan(&opening) != nil {
			return
		}
	}
}

func (s *server) kill(own session) {
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
	defer cancel()
	conn, err := s.spare.Load().Conn(ctx)
	if err != nil {
		if refused(err, turnedAway...) {
			slog.Warn("entshard: an abandoned statement could not be ended", "node", s.name, "error", err)
		}
		return
	}
	defer conn.Close()
	var life string
	if conn.QueryRowContext(ctx, lifeQuery).Scan(&life) == nil && life == own.life {
		s.hear()
		_, _ = conn.ExecContext(ctx, "KILL "+own.id) // it may have ended by itself
	}
}
