package schema

import (
	"entgo.io/ent"
	"entgo.io/ent/schema"
	"entgo.io/ent/schema/edge"
	"entgo.io/ent/schema/field"

	"github.com/entshard/entshard/shardkit/shard"
)

// Region is where an order goes. Every node has a copy, so orders can be filtered by it.
type Region struct{ ent.Schema }

// Fields of the Region.
func (Region) Fields() []ent.Field {
	return []ent.Field{
		field.Int("id"),
		field.String("name").NotEmpty().Unique(),
		field.Float("tax_rate").Default(0),
	}
}

// Edges of the Region.
func (Region) Edges() []ent.Edge {
	return []ent.Edge{edge.To("parts", Region.Type).From("parent").Unique()}
}

// Annotations of the Region.
func (Region) Annotations() []schema.Annotation { return []schema.Annotation{shard.Broadcast()} }
