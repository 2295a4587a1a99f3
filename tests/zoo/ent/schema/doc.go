package schema

import (
	"time"

	"entgo.io/ent"
	"entgo.io/ent/dialect/entsql"
	"entgo.io/ent/schema"
	"entgo.io/ent/schema/field"
	"entgo.io/ent/schema/index"
	"entgo.io/ent/schema/mixin"
	"github.com/google/uuid"

	"github.com/entshard/entshard/shardkit/shard"
)

// TenantMixin brings a UUID key under another column name, and its annotations.
type TenantMixin struct{ mixin.Schema }

// Fields of the TenantMixin.
func (TenantMixin) Fields() []ent.Field {
	return []ent.Field{
		field.UUID("id", uuid.UUID{}).Default(uuid.New).StorageKey("doc_id"),
		field.UUID("tenant_id", uuid.UUID{}).Immutable().StorageKey("org"),
	}
}

// Annotations of the TenantMixin.
func (TenantMixin) Annotations() []schema.Annotation {
	return []schema.Annotation{shard.Key("tenant_id"), shard.GeneID()}
}

// Doc has a privacy policy and soft deletes. Its rules import the generated code, as real ones do.
type Doc struct{ ent.Schema }

// Mixin of the Doc.
func (Doc) Mixin() []ent.Mixin { return []ent.Mixin{TenantMixin{}} }

// Fields of the Doc.
func (Doc) Fields() []ent.Field {
	return []ent.Field{
		field.String("author"),
		field.String("slug").MaxLen(40).Optional().Nillable(),
		field.Bool("public").Default(false),
		field.Int("rank").NonNegative().StorageKey("papers"), // named like its table
		field.Time("edited_at").Default(time.Now).UpdateDefault(time.Now),
		field.Time("deleted_at").Optional().Nillable(),
	}
}

// Indexes of the Doc.
func (Doc) Indexes() []ent.Index { return []ent.Index{index.Fields("tenant_id", "slug").Unique()} }

// Annotations of the Doc.
func (Doc) Annotations() []schema.Annotation {
	return []schema.Annotation{entsql.Table("papers"), shard.Sort("ranked", shard.Asc("rank"))}
}
