// Package engine stands where ent expects a database: it takes ent's specs and statements, and runs
// them on the right physical tables or refuses them.
package engine

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"entgo.io/ent/dialect"
	"golang.org/x/sync/singleflight"

	"github.com/entshard/entshard/internal/model"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/catalog"
	"github.com/entshard/entshard/shardkit/internal/fence"
	"github.com/entshard/entshard/shardkit/internal/migrate"
	"github.com/entshard/entshard/shardkit/internal/node"
	"github.com/entshard/entshard/shardkit/internal/rank"
	"github.com/entshard/entshard/shardkit/internal/read"
	"github.com/entshard/entshard/shardkit/internal/survey"
)

// A Cluster is one process's view of the nodes and the catalog.
type Cluster struct {
	schema  *model.Schema
	dialect string
	// id names the process to an operator.
	id     string
	ids    IDSource
	cache  shardkit.Cache
	search shardkit.SearchEngine
	// observer may be nil. It sees bound values only with observeValues.
	observer      shardkit.Observer
	observeValues bool
	// behind is signalled by a read that could not use a rank index.
	behind chan struct{}
	ranks  read.Ranks
	// offline is set where the nodes are mocks.
	offline *Offline
	replay  *sql.DB

	wiring               atomic.Pointer[wiring]
	layout               atomic.Pointer[layout]
	rewiring, installing sync.Mutex
	reloads              singleflight.Group

	life       context.Context //nolint:containedctx // that of the background work
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open connects to the nodes and reads the catalog, which need not exist yet.
func Open(ctx context.Context, cfg shardkit.Config, schema *model.Schema) (*Cluster, error) {
	if err := catalog.CheckConfig(cfg, schema); err != nil {
		return nil, err
	}
	cfg = catalog.Beside(cfg, schema)
	nodes, err := node.Open(cfg.Nodes)
	if err != nil {
		return nil, err
	}
	c := &Cluster{schema: schema, dialect: nodes[0].Dialect, id: rand.Text(), cache: cfg.Cache, search: cfg.SearchEngine, replay: sql.OpenDB(replayDriver{})}
	c.observer, c.observeValues = cfg.Observer, cfg.ObserveValues
	c.wiring.Store(&wiring{cfg: cfg, nodes: nodes})
	c.life, c.stop = context.WithCancel(context.Background())
	c.ids, c.behind, c.ranks = newLeasedIDs(c), make(chan struct{}, 1), rank.Ranks{Behind: c.rankBehind}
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

func (c *Cluster) connect(ctx context.Context) error {
	if err := catalog.Connect(ctx, c.nodes()); err != nil {
		return err
	}
	if err := c.load(ctx); err != nil {
		return err
	}
	for _, r := range c.layout.Load().routes {
		if r.Custom == nil || r.Err != nil {
			continue
		}
		if err := survey.CheckFunction(ctx, r); err != nil && !node.Outdated(err) && !errors.Is(err, shardkit.ErrUnavailable) {
			return err
		}
	}
	c.mend(ctx)
	c.leaseEarly(ctx)
	c.startBackground()
	return nil
}

func (c *Cluster) startBackground() {
	every := func(interval time.Duration, work func(context.Context)) {
		c.background.Go(func() {
			for ticks := time.Tick(interval); ; work(c.life) {
				select {
				case <-c.life.Done():
					return
				case <-ticks:
				}
			}
		})
	}
	if slices.ContainsFunc(c.schema.Types, func(t *model.Type) bool { return t.Broadcast }) {
		every(mendInterval, c.mend)
	}
	if slices.ContainsFunc(c.schema.Types, (*model.Type).Ranged) {
		c.background.Go(func() { c.growAll(c.life) })
		every(growInterval, c.growAll)
	}
	if c.dialect == dialect.MySQL {
		every(fence.PollInterval, c.watch)
		var hinted *layout
		var hintedAt time.Time
		every(time.Second, func(ctx context.Context) {
			if l := c.layout.Load(); l.routes.Outage() != nil {
				_ = c.load(ctx) // the calls that need the node report it
			} else if age := time.Since(hintedAt); l != hinted || age > 5*time.Minute || age > 5*time.Second && l.routes.LackHints() {
				l.routes.LearnHints(ctx)
				hinted, hintedAt = l, time.Now()
			}
		})
	}
	if c.observer != nil {
		every(gaugeInterval, c.gauge)
	}
	c.background.Go(func() { c.tendRanks(c.life) })
	c.watchReplicas(c.nodes())
}

func (c *Cluster) watchReplicas(nodes node.Nodes) {
	for _, n := range nodes {
		if len(n.Replicas) > 0 {
			c.background.Go(func() { n.WatchReplicas(c.life) })
		}
	}
}

func (c *Cluster) migrated() migrate.Cluster {
	w := c.wiring.Load()
	return migrate.Cluster{Nodes: w.nodes, Config: w.cfg, Schema: c.schema}
}

// Migrate creates and extends the physical tables, and logs those that drifted.
func (c *Cluster) Migrate(ctx context.Context) error {
	if c.offline != nil {
		return nil
	}
	report, err := migrate.Run(ctx, c.migrated(), migrate.Options{Execute: true})
	if err != nil {
		return err
	}
	for _, d := range report.Drifted {
		slog.WarnContext(ctx, "entshard: a table was changed outside Migrate", "node", d.Node, "table", d.Name, "difference", d.What, "mended", d.Needs == "")
	}
	for _, d := range report.Kept {
		if d.Changes {
			slog.WarnContext(ctx, "entshard: Migrate left a column as it is", "node", d.Node, "table", d.Name, "difference", d.What, "needs", d.Needs)
			break
		}
	}
	defer c.leaseEarly(ctx)
	return c.load(ctx)
}

// Session returns the driver for an ent client outside any transaction.
func (c *Cluster) Session() *Session { return &Session{cluster: c} }

// Close returns the ID lease and closes the pools.
func (c *Cluster) Close() error {
	c.rewiring.Lock()
	c.stop()
	c.rewiring.Unlock()
	c.background.Wait()
	w := c.wiring.Load()
	err := errors.Join(c.ids.Close(), w.nodes.Close(), c.replay.Close())
	if w.home != nil {
		err = errors.Join(err, w.home.Close())
	}
	return err
}
