// Package ent is generated from the reference shop's schema.
package ent

//go:generate go tool entshard generate ./schema
