// Package tests checks generated repositories through their public API, on real servers. The oracle
// is plain ent on one unsharded table.
package tests
