package gen

import (
	"cmp"
	"go/token"
	"go/types"
	"slices"
	"strings"

	entgen "entgo.io/ent/entc/gen"
	"entgo.io/ent/schema/field"
)

// ent's own rules for names, with its acronyms.
var (
	pascal   = entgen.Funcs["pascal"].(func(string) string)
	camel    = entgen.Funcs["camel"].(func(string) string)
	entSnake = entgen.Funcs["snake"].(func(string) string)
)

// RoutesByID reports whether an ID alone leads to a sharded type's table.
func (t *typeInfo) RoutesByID() bool { return t.Gene || t.Key == t.ID }

// NeedsKey reports whether a call on one row takes the key beside the ID.
func (t *typeInfo) NeedsKey() bool { return t.Key != nil && !t.RoutesByID() }

// HasLists reports whether many rows can share a key.
func (t *typeInfo) HasLists() bool { return t.Key != nil && t.Key != t.ID }

// CreateTakesKey reports whether the caller knows a new row's key.
func (t *typeInfo) CreateTakesKey() bool { return t.HasLists() || t.Key != nil && !t.Gene }

// MakesIDs reports whether the ID is wide enough to be generated.
func (t *typeInfo) MakesIDs() bool {
	return slices.Contains([]field.Type{field.TypeInt, field.TypeInt64, field.TypeUint, field.TypeUint64, field.TypeUUID}, t.ID.Type.Type)
}

// KeyName is the key in method names, as in ListByUser.
func (t *typeInfo) KeyName() string {
	return pascal(cmp.Or(strings.TrimSuffix(entSnake(t.Key.Name), "_id"), t.Key.Name))
}

// KeyParam is the key's name as a parameter.
func (t *typeInfo) KeyParam() string {
	name := camel(entSnake(t.Key.Name))
	taken := []string{"ctx", "cursor", "size", "ids", "r", "v", "work", "ent", "entgraph", "repokit", t.Package()}
	if !token.IsIdentifier(name) || slices.Contains(taken, name) || types.Universe.Lookup(name) != nil || strings.HasPrefix(t.ID.Type.String(), name+".") {
		return "shardKey"
	}
	return name
}

// Var is the name of the variable that describes the type.
func (t *typeInfo) Var() string { return "type" + t.Name }

// ClockFields returns the fields of type time.Time that have a default on create, or on update.
func (t *typeInfo) ClockFields(update bool) (fields []*entgen.Field) {
	for _, f := range t.Fields {
		if f.IsTime() && !f.HasGoType() && (update && f.UpdateDefault || !update && f.Default) {
			fields = append(fields, f)
		}
	}
	return fields
}

// CopiesValues reports whether ent copies every column out of what it was scanned into. It keeps the
// holder of nillable bytes, and that of a field's own Go type may be kept or keep state.
func (t *typeInfo) CopiesValues() bool {
	fields := t.allFields()
	for _, key := range t.ForeignKeys {
		fields = append(slices.Clip(fields), key.Field)
	}
	return !slices.ContainsFunc(fields, func(f *entgen.Field) bool {
		plainBytes := f.IsBytes() && !f.Nillable && !f.HasGoType()
		return f.Type.ValueScanner() || f.HasValueScanner() || !strings.HasPrefix(f.ScanType(), "sql.Null") && !f.IsJSON() && !plainBytes
	})
}
