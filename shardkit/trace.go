package shardkit

import (
	"context"
	"time"

	"github.com/entshard/entshard/shardkit/internal/trace"
)

// A Statement is one SQL statement that a call sent. It holds no bound values.
type Statement struct {
	Node string
	// Tables are the physical tables that the statement was aimed at.
	Tables   []string
	SQL      string
	Duration time.Duration
	Err      error
}

// Trace returns a context under which calls report each statement to observe once it has run.
// Nodes work in parallel, so observe must be safe for concurrent use.
func Trace(ctx context.Context, observe func(Statement)) context.Context {
	return context.WithValue(ctx, trace.Key{}, observe)
}
