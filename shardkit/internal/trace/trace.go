// Package trace holds the context key that shardkit sets and the nodes read.
package trace

// Key is the context key of a func(shardkit.Statement).
type Key struct{}
