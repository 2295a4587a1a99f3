// Package shardkit holds the types that users of generated repositories handle: the configuration,
// pages and cursors, errors, limits and tracing.
package shardkit
