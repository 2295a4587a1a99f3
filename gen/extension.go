// Package gen is the entc extension that checks shard annotations and generates the repositories.
// `go tool entshard generate` runs it; a project with its own entc.go passes it to ent:
//
//	err := entc.Generate("./schema", &entgen.Config{}, entc.Extensions(gen.NewExtension()))
package gen

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	"entgo.io/ent/entc"
	entgen "entgo.io/ent/entc/gen"

	"github.com/entshard/entshard/templates"
)

// Extension is an entc.Extension.
type Extension struct {
	entc.DefaultExtension
	repoDir string
}

// An Option changes an [Extension].
type Option func(*Extension)

// WithRepoDir sets the folder of the repositories, in place of repo beside ent's target. Its last
// element is the package's name.
func WithRepoDir(dir string) Option { return func(e *Extension) { e.repoDir = dir } }

// NewExtension returns the extension.
func NewExtension(opts ...Option) *Extension {
	e := &Extension{}
	for _, opt := range opts {
		opt(e)
	}
	return e
}

// Templates implements entc.Extension.
func (*Extension) Templates() []*entgen.Template {
	return []*entgen.Template{entgen.MustParse(entgen.NewTemplate("entshard").ParseFS(templates.FS, "ent.tmpl"))}
}

// Hooks implements entc.Extension.
func (e *Extension) Hooks() []entgen.Hook {
	return []entgen.Hook{func(next entgen.Generator) entgen.Generator {
		return entgen.GenerateFunc(func(g *entgen.Graph) error { return e.generate(g, next) })
	}}
}

func (e *Extension) generate(g *entgen.Graph, entGenerator entgen.Generator) error {
	types, err := analyse(g)
	out, outErr := newOutput(g, e.repoDir, types)
	if err := errors.Join(err, outErr); err != nil {
		return errors.Join(err, restoreRuntime(g))
	}
	adjust(g, types)
	if err := entGenerator.Generate(g); err != nil {
		return err
	}
	if err := reroute(g, types); err != nil {
		return err
	}
	return out.write()
}

// restoreRuntime takes off the build tag that ent puts on runtime.go while it loads the schema, and
// leaves there when generation fails.
func restoreRuntime(g *entgen.Graph) error {
	path := filepath.Join(g.Target, "runtime.go")
	source, _ := os.ReadFile(path) // there is none before the first run
	if original, tagged := bytes.CutPrefix(source, []byte("// +build tools\n")); tagged {
		return os.WriteFile(path, original, fileMode)
	}
	return nil
}
