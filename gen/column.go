package gen

import (
	"cmp"
	"regexp"
	"strings"

	"entgo.io/ent/dialect"
	entgen "entgo.io/ent/entc/gen"
)

// maxIndexedLength is the most utf8mb4 characters in an InnoDB index.
const maxIndexedLength = 768

// kindOf returns the field's model.Kind.
func kindOf(f *entgen.Field) string {
	switch {
	case f.Type.Type.Integer():
		return "integer"
	case f.IsString():
		return "string"
	case f.IsUUID():
		return "uuid"
	}
	return "other"
}

// mysqlType returns the field's SchemaType for MySQL, if it has one.
func mysqlType(f *entgen.Field) string { return strings.ToLower(f.Column().SchemaType[dialect.MySQL]) }

func indexable(f *entgen.Field) bool {
	if declared := mysqlType(f); declared != "" {
		return !strings.Contains(declared, "text") && !strings.Contains(declared, "blob")
	}
	return !f.IsBytes() && (!f.IsString() || f.Column().Size <= maxIndexedLength)
}

var collateClause = regexp.MustCompile(`collate[ =]+(\w+)`)

// exactCollation reports whether a string field equals only its own bytes, trailing spaces apart.
func exactCollation(t *entgen.Type, f *entgen.Field) bool {
	collation := f.Column().Collation
	if match := collateClause.FindStringSubmatch(mysqlType(f)); match != nil {
		collation = match[1]
	}
	if a := t.EntSQL(); a != nil {
		collation = cmp.Or(collation, a.Collation)
	}
	collation = strings.ToLower(collation)
	return collation == "" || collation == "binary" || strings.HasSuffix(collation, "_bin")
}
