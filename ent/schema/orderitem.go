package schema

import (
	"entgo.io/ent"
	"entgo.io/ent/schema"
	"entgo.io/ent/schema/edge"
	"entgo.io/ent/schema/field"

	"github.com/entshard/entshard/shardkit/shard"
)

// OrderItem is one line of an order, stored with it.
type OrderItem struct{ ent.Schema }

// Fields of the OrderItem.
func (OrderItem) Fields() []ent.Field {
	return []ent.Field{
		field.Int64("id"),
		field.Int64("order_id").Immutable(),
		field.String("sku").NotEmpty().MaxLen(64),
		field.Int("quantity").Positive().Default(1),
	}
}

// Edges of the OrderItem.
func (OrderItem) Edges() []ent.Edge {
	return []ent.Edge{
		edge.From("order", Order.Type).Ref("items").Field("order_id").Unique().Required().Immutable(),
	}
}

// Annotations of the OrderItem.
func (OrderItem) Annotations() []schema.Annotation {
	return []schema.Annotation{shard.BoundTo("order"), shard.GeneID()}
}
