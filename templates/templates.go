// Package templates holds the generator's templates. They emit typed glue and no algorithms.
package templates

import "embed"

// FS has ent.tmpl, which adds to ent's own files, and under repo/ the files of the repositories.
//
//go:embed ent.tmpl repo
var FS embed.FS
