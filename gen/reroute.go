package gen

import (
	"bytes"
	"fmt"
	"go/format"
	"os"
	"path/filepath"
	"regexp"

	entgen "entgo.io/ent/entc/gen"
)

const runtimePath = "github.com/entshard/entshard/shardkit"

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
	createCall = regexp.MustCompile(`sqlgraph\.CreateNode\((ctx, \w+\.driver, _spec)\)`)
	batchCall  = regexp.MustCompile(`sqlgraph\.BatchCreate\((ctx, \w+\.driver, spec)\)`)
)

// reroute points ent's generated code at package entgraph.
func reroute(g *entgen.Graph, types []*typeInfo) error {
	var clientRewrites []rewrite
	for _, t := range types {
		methods := fmt.Sprintf("(*%s).scanValues, (*%[1]s).assignValues", t.Name)
		kinds := []string{"query", "create", "update", "delete"}
		if t.IsView() {
			kinds = kinds[:1]
		}
		for _, kind := range kinds {
			err := rewriteFile(t.entFile(kind),
				rewrite{createCall, "entgraph.CreateNode($1, _node, " + methods + ")"},
				rewrite{batchCall, "entgraph.BatchCreate($1, nodes, " + methods + ")"})
			if err != nil {
				return err
			}
		}
		if t.NeedsKey() {
			// An entity's own Update must say which key its row has.
			clientRewrites = append(clientRewrites, rewrite{
				regexp.MustCompile(`mutation := new` + t.MutationName() + `\(c\.config, OpUpdateOne, with` + t.Name + `\((\w+)\)\)`),
				fmt.Sprintf("$0\nif entgraph.Routed(c.driver) {\nmutation.Where(sql.FieldEQ(%s.%s, $1.%s))\n}", t.Package(), t.Key.Constant(), t.Key.StructField()),
			})
		}
	}
	return rewriteFile(filepath.Join(g.Target, "client.go"), clientRewrites...)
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
	const anchor = `"entgo.io/ent/dialect/sql/sqlgraph"` + "\n"
	source = bytes.Replace(source, []byte(anchor), []byte(anchor+`"`+runtimePath+`/entgraph"`+"\n"), 1)
	if source, err = format.Source(source); err != nil {
		return fmt.Errorf("entshard: %s: %w", path, err)
	}
	return os.WriteFile(path, source, fileMode)
}
