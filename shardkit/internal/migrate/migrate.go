// Package migrate lays out new types in the catalog and creates their physical tables.
package migrate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	entsql "entgo.io/ent/dialect/sql"
	"entgo.io/ent/dialect/sql/schema"
	"entgo.io/ent/dialect/sql/sqlgraph"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/catalog"
	"github.com/entshard/entshard/shardkit/internal/model"
	"github.com/entshard/entshard/shardkit/internal/node"
	"github.com/entshard/entshard/shardkit/internal/sqltext"
)

// Run brings the databases up to the schema. It drops nothing, and after a failure it may run again.
func Run(ctx context.Context, nodes node.Nodes, cfg shardkit.Config, s *model.Schema) error {
	c, err := extendCatalog(ctx, nodes, cfg, s)
	if err != nil {
		return err
	}
	return nodes.Each(ctx, func(ctx context.Context, _ int, n *node.Node) error {
		return n.Fail("migrate", createTables(ctx, n, c, s))
	})
}

// extendCatalog publishes before any table is made, so that racing processes build one layout.
func extendCatalog(ctx context.Context, nodes node.Nodes, cfg shardkit.Config, s *model.Schema) (*catalog.Catalog, error) {
	for {
		current, home, err := catalog.Load(ctx, nodes)
		if err == nil {
			err = current.Check(s)
		}
		if err == nil && home == nil {
			home, err = catalog.Found(ctx, nodes)
		}
		if err != nil {
			return nil, err
		}
		next, added, err := current.Extend(s, cfg, home.Name)
		if err != nil || len(added) == 0 {
			return current, err
		}
		if err := refuseStrayRows(ctx, nodes, next, added); err != nil {
			if newest, _, loadErr := catalog.Load(ctx, nodes); loadErr == nil && newest.Version > current.Version {
				continue // the rows are from a process that migrated meanwhile
			}
			return nil, err
		}
		if err := next.Enlist(ctx, nodes, home); err != nil {
			return nil, err
		}
		if won, err := next.Publish(ctx, home); won || err != nil {
			return next, err
		}
	}
}

// refuseStrayRows stops a type from being laid out over rows that its reads would then miss.
func refuseStrayRows(ctx context.Context, nodes node.Nodes, c *catalog.Catalog, added []*model.Type) error {
	return nodes.Each(ctx, func(ctx context.Context, _ int, n *node.Node) error {
		existing, err := n.TableNames(ctx)
		if err != nil {
			return err
		}
		for _, t := range added {
			names := []string{t.Table}
			for _, shard := range c.Shards(t.Table) {
				if !t.Sharded() && shard.Node == n.Name {
					names = nil
				} else if t.Sharded() {
					names = append(names, shard.Name(t.Table))
				}
			}
			for _, name := range names {
				if !existing[name] {
					continue
				}
				if hasRows, err := n.Row(ctx, node.Statement{SQL: "SELECT 1 FROM " + sqltext.Quote(name) + " LIMIT 1"}, new(int)); err != nil {
					return err
				} else if hasRows {
					return fmt.Errorf("%w: node %s has rows in a table %s that the catalog does not know, and reads of %s would miss them; rename that table, or use another database",
						shardkit.ErrSchemaMismatch, n.Name, name, t.Name)
				}
			}
		}
		return nil
	})
}

func createTables(ctx context.Context, n *node.Node, c *catalog.Catalog, s *model.Schema) (err error) {
	db, err := n.OpenAside()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()

	apply := func() error {
		tables, err := physicalTables(n.Name, c, s)
		if err != nil || len(tables) == 0 {
			return err
		}
		migration, err := schema.NewMigrate(entsql.OpenDB(n.Dialect, db))
		if err != nil {
			return err
		}
		return migration.Create(ctx, tables...)
	}
	if !n.MySQL() {
		// ent turns SQLite's foreign keys off and on around its work, and expects one connection.
		db.SetMaxOpenConns(1)
		// SQLite has no named lock. A process that loses a race finds the work done when it looks again.
		if err := apply(); err == nil || sqlgraph.IsConstraintError(err) {
			return err
		}
		return apply()
	}
	lock, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer lock.Close() // closing the pool then ends the session, and the lock with it
	var taken sql.NullBool
	const day = 24 * 60 * 60
	if err := lock.QueryRowContext(ctx, "SELECT GET_LOCK(CONCAT('entshard_migrate_', LEFT(SHA2(DATABASE(), 256), 32)), ?)", day).Scan(&taken); err != nil {
		return err
	}
	if !taken.Bool {
		return errors.New("another process is still migrating")
	}
	return apply()
}
