package gen

import (
	"encoding/json"
	"errors"
	"fmt"
	"go/token"
	"slices"
	"strings"

	entgen "entgo.io/ent/entc/gen"
	"entgo.io/ent/schema/field"

	"github.com/entshard/entshard/idgen"
	"github.com/entshard/entshard/shardkit/shard"
)

// A typeInfo is an ent type with its checked annotations. Templates read its exported members.
type typeInfo struct {
	*entgen.Type
	// Key is nil for a type that is not sharded.
	Key    *entgen.Field
	Parent *typeInfo
	Gene   bool
	Modulo int
	Sorts  []sortInfo

	annotation shard.Annotation
	problems   []error
}

type sortInfo struct {
	Name string
	// Terms end with the ID.
	Terms   []termInfo
	noIndex bool
}

type termInfo struct {
	*entgen.Field
	Desc bool
}

// analyse reads all annotations, and reports all that is wrong with them at once.
func analyse(g *entgen.Graph) ([]*typeInfo, error) {
	if g.Storage.Name != "sql" {
		return nil, fmt.Errorf("entshard: the storage is %s; use sql", g.Storage.Name)
	}
	types, byType := make([]*typeInfo, len(g.Nodes)), map[*entgen.Type]*typeInfo{}
	for i, n := range g.Nodes {
		types[i] = &typeInfo{Type: n}
		byType[n] = types[i]
	}
	for _, t := range types {
		t.readAnnotation(byType)
	}
	var problems []error
	for _, t := range types {
		if len(t.problems) == 0 && t.Key != nil {
			t.checkSharding()
		}
		problems = append(problems, t.problems...)
	}
	return types, errors.Join(problems...)
}

// refuse records a problem with the type, or with its field or edge called member.
func (t *typeInfo) refuse(member, format string, args ...any) {
	subject := strings.TrimSuffix(t.Name+"."+member, ".")
	t.problems = append(t.problems, fmt.Errorf("entshard: %s: %s", subject, fmt.Sprintf(format, args...)))
}

func (t *typeInfo) readAnnotation(byType map[*entgen.Type]*typeInfo) {
	name := shard.Annotation{}.Name()
	t.refuseMisplaced(name)
	data, err := json.Marshal(t.Annotations[name])
	if err == nil {
		err = json.Unmarshal(data, &t.annotation)
	}
	a := &t.annotation
	a.Keys, a.Parents, a.Modulos = slices.Compact(a.Keys), slices.Compact(a.Parents), slices.Compact(a.Modulos)
	switch {
	case err != nil:
		t.refuse("", "its shard annotations cannot be read: %v", err)
	case !t.HasOneFieldID() && t.Annotations[name] != nil:
		t.refuse("", "a view or a type with a composite ID takes no shard annotations; remove them, or give it an id field")
	case !t.HasOneFieldID():
		return
	case len(a.Keys)+len(a.Parents) > 1:
		t.refuse("", "it is sharded by each of %q; keep one shard.Key or shard.BoundTo, counting those of mixins", slices.Concat(a.Keys, a.Parents))
	case len(a.Keys) == 1:
		t.Key = t.field(a.Keys[0], "shard.Key")
	case len(a.Parents) == 1:
		t.readParent(a.Parents[0], byType)
	case a.Gene:
		t.refuse("id", `shard.GeneID needs a shard key; add shard.Key("<field>")`)
	case len(a.Modulos) > 0:
		t.refuse("", `shard.Modulo needs a shard key; add shard.Key("<field>")`)
	}
	if t.Gene = a.Gene; t.HasOneFieldID() {
		t.readSorts()
	}
}

func (t *typeInfo) refuseMisplaced(annotation string) {
	const problem = "shard annotations belong to the type; move this one to the type's Annotations method"
	for _, f := range t.allFields() {
		if f.Annotations[annotation] != nil {
			t.refuse(f.Name, problem)
		}
	}
	for _, e := range t.Edges {
		if e.Annotations[annotation] != nil {
			t.refuse(e.Name, problem)
		}
	}
}

func (t *typeInfo) allFields() []*entgen.Field {
	if t.HasOneFieldID() {
		return append([]*entgen.Field{t.ID}, t.Fields...)
	}
	return t.Fields
}

// field returns the field that an annotation names, or records that there is none.
func (t *typeInfo) field(name, annotation string) *entgen.Field {
	var names []string
	for _, f := range t.allFields() {
		if f.Name == name {
			return f
		}
		names = append(names, f.Name)
	}
	t.refuse(name, "%s names a field that does not exist; use one of %s", annotation, strings.Join(names, ", "))
	return nil
}

func (t *typeInfo) readParent(name string, byType map[*entgen.Type]*typeInfo) {
	at := slices.IndexFunc(t.Edges, func(e *entgen.Edge) bool { return e.Name == name })
	if at < 0 {
		t.refuse(name, "shard.BoundTo names an edge that does not exist; name the edge that leads to the parent")
		return
	}
	e := t.Edges[at]
	if !e.Unique || !e.OwnFK() || e.Optional || !e.Immutable || e.Field() == nil {
		t.refuse(name, `the edge to a parent must lead to one row for good; give it .Field("%s_id").Unique().Required().Immutable()`, name)
		return
	}
	t.Key, t.Parent = e.Field(), byType[e.Type]
}

func (t *typeInfo) readSorts() {
	specs := t.annotation.Sorts
	if len(specs) == 0 {
		specs = []shard.SortSpec{{Name: "id", Terms: []shard.Term{{Field: t.ID.Name, Desc: true}}}}
	}
	for _, spec := range specs {
		s := sortInfo{Name: spec.Name, noIndex: spec.NoIndex}
		annotation := fmt.Sprintf("shard.Sort(%q)", spec.Name)
		switch {
		case spec.Name == "" || !token.IsIdentifier("Sort"+pascal(spec.Name)):
			t.refuse("", "%s: the name becomes part of a Go constant; use letters, digits and underscores", annotation)
		case slices.ContainsFunc(t.Sorts, func(other sortInfo) bool { return pascal(other.Name) == pascal(spec.Name) }):
			t.refuse("", "%s stands twice; give each sort its own name", annotation)
		case len(spec.Terms) == 0:
			t.refuse("", "%s has no terms; add shard.Asc or shard.Desc", annotation)
		}
		for _, term := range spec.Terms {
			if f := t.field(term.Field, annotation); f != nil {
				t.checkTerm(s, f, annotation)
				s.Terms = append(s.Terms, termInfo{f, term.Desc})
			}
		}
		if last := len(s.Terms) - 1; last >= 0 && s.Terms[last].Field != t.ID {
			s.Terms = append(s.Terms, termInfo{t.ID, s.Terms[last].Desc})
		}
		t.Sorts = append(t.Sorts, s)
	}
}

func (t *typeInfo) checkTerm(s sortInfo, f *entgen.Field, annotation string) {
	switch {
	case f.IsJSON() || strings.HasPrefix(mysqlType(f), "json"):
		t.refuse(f.Name, "%s: JSON has no order to page by; copy the value into a field of its own", annotation)
	case f.Sensitive():
		t.refuse(f.Name, "%s: cursors would show this Sensitive field; sort by another", annotation)
	case slices.ContainsFunc(s.Terms, func(term termInfo) bool { return term.Field == f }):
		t.refuse(f.Name, "%s has this field twice; keep one", annotation)
	case len(s.Terms) > 0 && s.Terms[len(s.Terms)-1].Field == t.ID:
		t.refuse(f.Name, "%s: a term after the id decides nothing; remove it, or put the id last", annotation)
	case !s.noIndex && !indexable(f):
		t.refuse(f.Name, "%s: MySQL cannot index a column this long; make it a varchar or varbinary of at most %d, or add shard.NoIndex()", annotation, maxIndexedLength)
	}
}

func (t *typeInfo) checkSharding() {
	t.checkKey()
	t.checkID()
	t.checkParent()
	t.checkModulo()
	t.checkUnique()
	for _, e := range t.Edges {
		if e.M2M() || e.Bidi {
			t.refuse(e.Name, "the rows of a many-to-many or two-way edge would lie in several shards; model the link as a type of its own, with shard.BoundTo and an edge to each side")
		}
	}
	if t.IsEdgeSchema() {
		t.refuse("", "the type behind Through cannot be sharded; drop Through and use its two edges")
	}
}

func (t *typeInfo) checkKey() {
	key := t.Key
	switch {
	case kindOf(key) == "other":
		t.refuse(key.Name, "a shard key is an integer, a string or a UUID, not %s; choose another field", key.Type)
	case key.Optional || key.Nillable:
		t.refuse(key.Name, "every row needs its shard key; remove Optional() and Nillable()")
	case key != t.ID && !key.Immutable:
		t.refuse(key.Name, "a shard key cannot change, as the row would have to move; add Immutable()")
	case key == t.ID && !key.UserDefined:
		t.refuse(key.Name, `a type keyed by its id must declare it; add field.Int64("id")`)
	case key.HasValueScanner():
		t.refuse(key.Name, "a shard key cannot use ValueScanner; let its Go type implement driver.Valuer and sql.Scanner")
	case !indexable(key):
		t.refuse(key.Name, "MySQL cannot index a shard key this long; give it MaxLen(%d) or less", maxIndexedLength)
	case key.IsString() && !exactCollation(t.Type, key):
		t.refuse(key.Name, `under its collation "Alice" can equal "alice", yet the two would be in different shards; give the field entsql.Annotation{Collation: "utf8mb4_bin"}`)
	}
}

func (t *typeInfo) checkID() {
	switch kind := t.ID.Type.Type; {
	case t.ID.HasValueScanner():
		t.refuse("id", "the id of a sharded type cannot use ValueScanner; let its Go type implement driver.Valuer and sql.Scanner")
	case t.Gene && (!t.ID.UserDefined || kind != field.TypeInt64 && kind != field.TypeUUID):
		t.refuse("id", `shard.GeneID needs 64 bits or a UUID, not %s; declare field.Int64("id") or field.UUID("id", uuid.UUID{})`, t.ID.Type)
	case !t.ID.UserDefined && !t.MakesIDs():
		t.refuse("id", `tables cannot share an auto-increment, and %s is too small for a generated ID; declare field.Int64("id")`, t.ID.Type)
	}
}

func (t *typeInfo) checkParent() {
	parent := t.Parent
	switch {
	case parent == nil:
	case t.descendsFromItself():
		t.refuse(t.Key.Name, "shard.BoundTo leads in a circle; give the topmost type a shard.Key")
	case len(parent.problems) > 0:
	case parent.Key == nil:
		t.refuse(t.Key.Name, "it is bound to %s, which is not sharded; give %[1]s a shard.Key, or use shard.Key(%q) here", parent.Name, t.Key.Name)
	case !parent.RoutesByID():
		t.refuse(t.Key.Name, "it is bound to %s, whose ID does not tell its shard; add shard.GeneID() to %[1]s", parent.Name)
	}
}

func (t *typeInfo) descendsFromItself() bool {
	seen := map[*typeInfo]bool{}
	for ancestor := t.Parent; ancestor != nil && !seen[ancestor]; ancestor = ancestor.Parent {
		seen[ancestor] = true
	}
	return seen[t]
}

func (t *typeInfo) checkModulo() {
	switch modulos := t.annotation.Modulos; {
	case len(modulos) == 0:
	case len(modulos) > 1:
		t.refuse(t.Key.Name, "shard.Modulo stands twice; keep one")
	case modulos[0] < 1 || modulos[0] > idgen.Genes:
		t.refuse(t.Key.Name, "shard.Modulo(%d): give 1 to %d slots", modulos[0], idgen.Genes)
	case t.Parent != nil || t.Gene && t.Key == t.ID:
		t.refuse(t.Key.Name, "its slot comes from a gene or a parent; remove shard.Modulo")
	case kindOf(t.Key) != "integer":
		t.refuse(t.Key.Name, "shard.Modulo needs an integer key; remove it to hash the key")
	default:
		t.Modulo = modulos[0]
	}
}

// checkUnique refuses uniqueness that each table could enforce only for itself.
func (t *typeInfo) checkUnique() {
	const problem = "each table would keep this unique only among its own rows; "
	for _, f := range t.Fields {
		if f.Unique && f != t.Key {
			t.refuse(f.Name, problem+"replace Unique() with index.Fields(%q, %q).Unique()", t.Key.Name, f.Name)
		}
	}
	for _, index := range t.Indexes {
		confined := slices.Contains(index.Columns, t.Key.StorageKey()) || t.Gene && slices.Contains(index.Columns, t.ID.StorageKey())
		if index.Unique && !confined {
			t.refuse(strings.Join(index.Columns, "+"), problem+"add %q to the index", t.Key.Name)
		}
	}
	for _, e := range t.Edges {
		if e.O2O() && e.OwnFK() && e.Field() != t.Key {
			t.refuse(e.Name, problem+"bind the type with shard.BoundTo(%q), or let the other side have many", e.Name)
		}
	}
}
