package shard_test

import (
	"entgo.io/ent"
	"entgo.io/ent/schema"

	"github.com/entshard/entshard/shardkit/shard"
)

type Order struct{ ent.Schema }

func (Order) Annotations() []schema.Annotation {
	return []schema.Annotation{
		shard.Key("user_id"),
		shard.GeneID(),
		shard.Sort("newest", shard.Desc("created_at"), shard.Rank("status")),
	}
}

// The annotations go on an ent schema. These give ListByUser, a Get that reads one table, and pages by time at any offset.
func Example() {
	var _ ent.Interface = Order{}
}
