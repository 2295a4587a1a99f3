// Package repokit is what generated repositories are made of. It is for generated code only, and
// changes with the generator: after upgrading entshard, run go generate.
package repokit

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/engine"
	"github.com/entshard/entshard/shardkit/internal/model"
	"github.com/entshard/entshard/shardkit/internal/routing"
)

// The description of a schema, and the open databases.
type (
	Schema  = model.Schema
	Type    = model.Type
	Column  = model.Column
	Sort    = model.Sort
	Term    = model.Term
	Cluster = engine.Cluster
)

// Open connects to the nodes and reads the catalog.
func Open(ctx context.Context, cfg shardkit.Config, schema *Schema) (*Cluster, error) {
	return engine.Open(ctx, cfg, schema)
}

// Locate returns where the rows of a key are stored. An unsharded type needs no key.
func Locate(ctx context.Context, c *Cluster, t *Type, key any) (shardkit.Location, error) {
	table, slot, err := locate(ctx, c, t, key)
	if err != nil {
		return shardkit.Location{}, err
	}
	return shardkit.Location{Slot: slot, Table: table.Name, Node: table.Node.Name}, nil
}

func locate(ctx context.Context, c *Cluster, t *Type, key any) (table *routing.Table, slot int, err error) {
	r, err := c.Route(ctx, t.Table)
	if err != nil {
		return nil, 0, err
	}
	if !t.Sharded() {
		return r.Tables[0], 0, nil
	}
	if slot, err = r.SlotOfKey(key); err != nil {
		return nil, 0, err
	}
	return r.Owner(slot), slot, nil
}

// NewID returns a new gene ID for a key.
func NewID[ID any](ctx context.Context, c *Cluster, t *Type, key any) (ID, error) {
	var id sql.Null[ID]
	r, err := c.Route(ctx, t.Table)
	if err != nil {
		return id.V, err
	}
	generated, err := c.NewID(ctx, r, key)
	if err == nil {
		err = engine.Scan(&id, generated)
	}
	return id.V, err
}

func checkLimit(what string, n, limit int) error {
	if n > limit {
		return fmt.Errorf("%w: %d %s are over the limit of %d", shardkit.ErrInvalidArgument, n, what, limit)
	}
	return nil
}
