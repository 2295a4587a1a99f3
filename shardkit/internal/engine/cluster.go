// Package engine stands where ent expects a database: it takes ent's specs and statements, and runs
// them on the right physical tables or refuses them.
package engine

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/broadcast"
	"github.com/entshard/entshard/shardkit/internal/catalog"
	"github.com/entshard/entshard/shardkit/internal/migrate"
	"github.com/entshard/entshard/shardkit/internal/model"
	"github.com/entshard/entshard/shardkit/internal/node"
	"github.com/entshard/entshard/shardkit/internal/order"
	"github.com/entshard/entshard/shardkit/internal/routing"
)

const reloadTimeout = 10 * time.Second

// A Cluster is one process's view of the nodes and the catalog.
type Cluster struct {
	schema *model.Schema
	cfg    shardkit.Config
	nodes  node.Nodes
	ids    IDSource
	// offline is set where the nodes are mocks.
	offline *Offline
	replay  *sql.DB

	layout  atomic.Pointer[layout]
	reloads singleflight.Group
	// stopMending ends the background work on broadcast copies, and waits for it.
	stopMending func()
}

type layout struct {
	routes routing.Routes
	home   *node.Node
}

// Open connects to every node and reads the catalog, which need not exist yet.
func Open(ctx context.Context, cfg shardkit.Config, schema *model.Schema) (*Cluster, error) {
	if err := errors.Join(cfg.Validate(), checkTypes(cfg, schema)); err != nil {
		return nil, err
	}
	nodes, err := node.Open(cfg.Nodes)
	if err != nil {
		return nil, err
	}
	c := &Cluster{schema: schema, cfg: cfg, nodes: nodes, replay: sql.OpenDB(replayDriver{}), stopMending: func() {}}
	c.ids = newLeasedIDs(c)
	if c.offline, _ = ctx.Value(offlineKey{}).(*Offline); c.offline != nil {
		err = c.pretend(ctx)
	} else {
		err = c.connect(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func checkTypes(cfg shardkit.Config, schema *model.Schema) error {
	for _, name := range slices.Sorted(maps.Keys(cfg.Types)) {
		at := slices.IndexFunc(schema.Types, func(t *model.Type) bool { return t.Name == name })
		switch {
		case at < 0 || !schema.Types[at].Sharded():
			return fmt.Errorf("%w: types.%s: the schema has no sharded type of that name", shardkit.ErrInvalidConfig, name)
		case schema.Types[at].Parent != "":
			return fmt.Errorf("%w: types.%s: it is bound to %s, so set the tables there", shardkit.ErrInvalidConfig, name, schema.Root(schema.Types[at]).Name)
		}
	}
	return nil
}

func (c *Cluster) connect(ctx context.Context) error {
	if err := c.nodes.Reach(ctx); err != nil {
		return err
	}
	if err := catalog.CheckDistinct(ctx, c.nodes); err != nil {
		return err
	}
	if err := c.load(ctx); err != nil {
		return err
	}
	c.startMending(ctx)
	return nil
}

func (c *Cluster) load(ctx context.Context) error {
	before := c.layout.Load()
	stored, home, err := catalog.Load(ctx, c.nodes)
	if err != nil {
		return err
	}
	routes, err := routing.Build(ctx, stored, c.schema, c.nodes, func(ctx context.Context, _ *model.Type, table *routing.Table) (order.Columns, error) {
		return order.Inspect(ctx, table.Node, table.Name)
	})
	if err != nil {
		return err
	}
	if !c.layout.CompareAndSwap(before, &layout{routes, home}) {
		// Another load finished meanwhile, and either may have seen the newer state.
		return c.load(ctx)
	}
	return nil
}

// Migrate creates and extends the physical tables.
func (c *Cluster) Migrate(ctx context.Context) error {
	if c.offline != nil {
		return nil
	}
	if err := migrate.Run(ctx, c.nodes, c.cfg, c.schema); err != nil {
		return err
	}
	if err := c.load(ctx); err != nil {
		return err
	}
	return broadcast.Prepare(ctx, c.broadcasts())
}

// Route returns the route of a logical table.
func (c *Cluster) Route(ctx context.Context, table string) (*routing.Route, error) {
	r := c.layout.Load().routes[table]
	if r == nil {
		return nil, fmt.Errorf("%w: the schema has no table %q", shardkit.ErrUnsupported, table)
	}
	if r.Err == nil {
		return r, nil
	}
	// Another process may have migrated since.
	reloaded := c.reloads.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.Background(), reloadTimeout)
		defer cancel()
		return nil, c.load(ctx)
	})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-reloaded:
		if result.Err != nil {
			return nil, result.Err
		}
	}
	r = c.layout.Load().routes[table]
	return r, r.Err
}

// Session returns the driver for an ent client outside any transaction.
func (c *Cluster) Session() *Session { return &Session{cluster: c} }

// Close returns the ID lease and closes the pools.
func (c *Cluster) Close() error {
	c.stopMending()
	return errors.Join(c.ids.Close(), c.nodes.Close(), c.replay.Close())
}
