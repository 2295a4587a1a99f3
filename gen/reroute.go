package gen

import (
	"bytes"
	"errors"
	"fmt"
	"go/format"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"

	entgen "entgo.io/ent/entc/gen"
	"golang.org/x/tools/go/ast/astutil"
)

const entgraphPath = "github.com/entshard/entshard/shardkit/entgraph"

// A rewrite changes a call in ent's generated code.
type rewrite struct {
	from *regexp.Regexp
	to   string
}

var (
	// Each is a place where generated code hands work to sqlgraph. ent's templates have no hook that
	// could replace these calls, and hooks and interceptors stand too far out to see the specs.
	sqlgraphCall = regexp.MustCompile(`sqlgraph\.(QueryNodes|CountNodes|CreateNode|BatchCreate|UpdateNodes?|DeleteNodes|Neighbors|SetNeighbors)\(`)

	sharedRewrites = []rewrite{
		{regexp.MustCompile(`sqlgraph\.(QueryNodes|CountNodes|DeleteNodes)\(`), "entgraph.$1("},
		{regexp.MustCompile(`sqlgraph\.(UpdateNodes?)\(ctx, (\w+)\.driver, _spec\)`), "entgraph.$1(ctx, $2.driver, _spec, $2.mutation)"},
		{regexp.MustCompile(`fromU = sqlgraph\.SetNeighbors\((\w+)\.driver\.Dialect\(\), step\)\s+return fromU, nil`), "return entgraph.SetNeighbors(ctx, $1.driver, step)"},
		{regexp.MustCompile(`fromV = sqlgraph\.Neighbors\((\w+)\.driver\.Dialect\(\), step\)\s+return fromV, nil`), "return entgraph.Neighbors(ctx, c.driver, step, $1)"},
		{regexp.MustCompile(`query\.path = func\(context\.Context\)`), "query.path = func(ctx context.Context)"},
	}
	createCall = regexp.MustCompile(`sqlgraph\.CreateNode\((ctx, (\w+)\.driver, _spec)\)`)
	batchCall  = regexp.MustCompile(`sqlgraph\.BatchCreate\((ctx, \w+\.driver, spec)\)`)
)

// reroute points ent's generated code at package entgraph.
func reroute(g *entgen.Graph, types []*typeInfo) error {
	var clientRewrites, mutationRewrites []rewrite
	for _, t := range types {
		methods := fmt.Sprintf("(*%s).scanValues, (*%[1]s).assignValues", t.Name)
		kinds := []string{"query", "create", "update", "delete"}
		if t.IsView() {
			kinds = kinds[:1]
		}
		for _, kind := range kinds {
			err := rewriteFile(t.entFile(kind),
				rewrite{createCall, "entgraph.CreateNode($1, $2.mutation, _node, " + methods + ")"},
				rewrite{batchCall, "entgraph.BatchCreate($1, nodes, " + methods + ")"})
			if err != nil {
				return err
			}
		}
		if t.NeedsKey() {
			// Where ent finds a row by its ID alone, it must also use the key.
			key := fmt.Sprintf("entgraph.Key(%s.%s, $1.%s)", t.Package(), t.Key.Constant(), t.Key.StructField())
			clientRewrites = append(clientRewrites, rewrite{
				regexp.MustCompile(`mutation := new` + t.MutationName() + `\(c\.config, OpUpdateOne, with` + t.Name + `\((\w+)\)\)`),
				"$0\nif entgraph.Routed(c.driver) {\nmutation.Where(" + key + ")\n}",
			}, rewrite{
				regexp.MustCompile(`\) DeleteOne\((\w+) \*` + t.Name + `\) \*\w+ \{`),
				"$0\nif entgraph.Routed(c.driver) {\nreturn c.DeleteOneID($1.ID).Where(" + key + ")\n}",
			})
			mutationRewrites = append(mutationRewrites, rewrite{
				regexp.MustCompile(`(m\.Client\(\)\.` + t.Name + `)\.Get\(ctx, id\)`),
				"$1.Query().Where(" + t.Package() + ".ID(id), entgraph.SameKey(m.predicates)).Only(ctx)",
			})
		}
	}
	return errors.Join(
		rewriteFile(filepath.Join(g.Target, "client.go"), clientRewrites...),
		rewriteFile(filepath.Join(g.Target, "mutation.go"), mutationRewrites...))
}

func (t *typeInfo) entFile(kind string) string {
	return filepath.Join(t.Target, t.PackageDir()+"_"+kind+".go")
}

func rewriteFile(path string, own ...rewrite) error {
	source, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for _, r := range append(own, sharedRewrites...) {
		source = r.from.ReplaceAll(source, []byte(r.to))
	}
	if call := sqlgraphCall.Find(source); call != nil {
		return fmt.Errorf("entshard: %s calls %s…) in a form that cannot be routed; use the ent release that entshard requires, without overriding that template", path, call)
	}
	if !bytes.Contains(source, []byte("entgraph.")) {
		return nil
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, source, parser.ParseComments)
	if err != nil {
		return fmt.Errorf("entshard: %w", err)
	}
	astutil.AddImport(files, file, entgraphPath)
	var formatted bytes.Buffer
	if err := format.Node(&formatted, files, file); err != nil {
		return err
	}
	return os.WriteFile(path, formatted.Bytes(), fileMode)
}
