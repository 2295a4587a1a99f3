//go:build ignore

package main

import (
	"log"

	"entgo.io/ent/entc"
	entgen "entgo.io/ent/entc/gen"

	"github.com/entshard/entshard/gen"
)

func main() {
	features := entc.FeatureNames("privacy", "intercept", "entql", "namedges", "bidiedges", "schema/snapshot", "sql/lock", "sql/modifier", "sql/execquery", "sql/upsert")
	if err := entc.Generate("./db/schema", &entgen.Config{}, features, entc.Extensions(gen.NewExtension(gen.WithRepoDir("store")))); err != nil {
		log.Fatal(err)
	}
}
