package main

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"entgo.io/ent/entc"
	entgen "entgo.io/ent/entc/gen"
	"entgo.io/ent/schema/field"
	"github.com/spf13/cobra"
	"golang.org/x/tools/go/packages"

	"github.com/entshard/entshard/gen"
)

// generation holds the flags of generate. All but repo are those of ent's own command.
type generation struct {
	header, target, repo, storage, idType string
	features, templates                   []string
}

func newGenerate() *cobra.Command {
	var g generation
	cmd := &cobra.Command{
		Use:     "generate [flags] SCHEMA",
		Short:   "Generate ent's code and, beside it, the repositories",
		Example: "  go tool entshard generate --feature privacy,intercept ./ent/schema",
		Args:    cobra.ExactArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return g.run(args[0]) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&g.features, "feature", nil, "ent features to turn on")
	flags.StringSliceVar(&g.templates, "template", nil, "more ent templates: [dir=|file=|glob=]PATH")
	flags.StringVar(&g.header, "header", "", "header of the generated files")
	flags.StringVar(&g.target, "target", "", "folder of ent's code (default: the one above the schema)")
	flags.StringVar(&g.repo, "repo", "", "folder of the repositories (default: repo, beside the target)")
	flags.StringVar(&g.storage, "storage", "sql", "ent's storage; only sql can be sharded")
	flags.StringVar(&g.idType, "idtype", "int", "type of the IDs that the schema does not declare")
	return cmd
}

func (g generation) run(schema string) error {
	cfg := &entgen.Config{Header: g.header, Target: g.target}
	options := []entc.Option{entc.Storage(g.storage), entc.Extensions(gen.NewExtension(gen.WithRepoDir(g.repo)))}
	for _, name := range g.features {
		at := slices.IndexFunc(entgen.AllFeatures, func(f entgen.Feature) bool { return f.Name == name })
		if at < 0 {
			return fmt.Errorf("entshard: --feature: ent has no feature %q; it has %s", name, featureNames())
		}
		cfg.Features = append(cfg.Features, entgen.AllFeatures[at])
	}
	for _, template := range g.templates {
		option, err := templateOption(template)
		if err != nil {
			return err
		}
		options = append(options, option)
	}
	idTypes := []field.Type{field.TypeInt, field.TypeInt64, field.TypeUint, field.TypeUint64, field.TypeString}
	at := slices.IndexFunc(idTypes, func(t field.Type) bool { return t.String() == g.idType })
	if at < 0 {
		return fmt.Errorf("entshard: --idtype: %q is none of %v", g.idType, idTypes)
	}
	cfg.IDType = &field.TypeInfo{Type: idTypes[at]}
	if g.target != "" {
		var err error
		if cfg.Package, err = importPath(g.target, schema); err != nil {
			return err
		}
	}
	return entc.Generate(schema, cfg, options...)
}

func featureNames() string {
	names := make([]string, len(entgen.AllFeatures))
	for i, f := range entgen.AllFeatures {
		names[i] = f.Name
	}
	return strings.Join(names, ", ")
}

func templateOption(flag string) (entc.Option, error) {
	switch kind, location, hasKind := strings.Cut(flag, "="); {
	case !hasKind:
		return entc.TemplateDir(flag), nil
	case kind == "dir":
		return entc.TemplateDir(location), nil
	case kind == "file":
		return entc.TemplateFiles(location), nil
	case kind == "glob":
		return entc.TemplateGlob(location), nil
	default:
		return nil, fmt.Errorf("entshard: --template: %q is not dir, file or glob", kind)
	}
}

// importPath returns the import path of a folder, which need not exist, in the schema's module.
func importPath(dir, schema string) (string, error) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedModule}, schema)
	if err != nil {
		return "", err
	}
	if len(loaded) == 0 || loaded[0].Module == nil {
		return "", fmt.Errorf("entshard: %s is not a package of a Go module", schema)
	}
	module := loaded[0].Module
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	relative, err := filepath.Rel(module.Dir, dir)
	if err != nil || !filepath.IsLocal(relative) {
		return "", fmt.Errorf("entshard: --target: %s is outside the schema's module, %s", dir, module.Path)
	}
	return path.Join(module.Path, filepath.ToSlash(relative)), nil
}
