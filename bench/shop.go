package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"
	"entgo.io/ent/privacy"
	"github.com/go-sql-driver/mysql"

	"github.com/entshard/entshard/ent"
	"github.com/entshard/entshard/ent/order"
	"github.com/entshard/entshard/repo"
	"github.com/entshard/entshard/shardkit"
)

const (
	ordersPerUser = 20
	merchants     = 1000
	regions       = 50
	// Every tenth order has two items.
	withItems    = 10
	orderColumns = "id, user_id, merchant_id, region_id, amount, quantity, status, note, created_at, order_no"
)

// A shop is the same orders twice: sharded, and in one table.
type shop struct {
	options
	version string
	repo    *repo.Repo
	plain   *ent.Client
	// tables has each physical table by name, and whole is the unsharded one.
	tables map[string]table
	whole  table

	// ruled is the same repositories under a privacy policy.
	ruled *repo.Repo
	peer  *vitess

	server    *mysql.Config
	admin     *sql.DB
	databases map[string]*sql.DB
	// ownPools has a second pool for each, for the floors. Two contenders on one connection would keep it warm for each other.
	ownPools map[*sql.DB]*sql.DB
}

// A table is a place for hand-written SQL.
type table struct {
	db   *sql.DB
	name string
}

func openShop(ctx context.Context, o options) (_ *shop, err error) {
	server, err := mysql.ParseDSN(os.Getenv("ENTSHARD_MYSQL_DSN"))
	if err != nil || server.User == "" {
		return nil, errors.New("ENTSHARD_MYSQL_DSN names no server; `make bench` starts one")
	}
	// Hand-written SQL gets the settings that suit it best.
	server.ParseTime, server.InterpolateParams, server.ClientFoundRows = true, true, true
	s := &shop{options: o, server: server, tables: map[string]table{}, databases: map[string]*sql.DB{}, ownPools: map[*sql.DB]*sql.DB{}}
	if s.admin, err = sql.Open("mysql", server.FormatDSN()); err != nil {
		return nil, err
	}
	if err := s.admin.QueryRowContext(ctx, "SELECT CONCAT('MySQL ', VERSION())").Scan(&s.version); err != nil {
		return nil, err
	}
	prefix := fmt.Sprintf("entshard_bench_%d_%d_%d_%t_%d", o.orders, o.nodes, o.tables, o.skewed, o.width)
	cfg, err := s.configure(ctx, prefix, o.nodes+1)
	if err != nil {
		return nil, err
	}
	s.whole, cfg.Nodes = table{s.databases[cfg.Nodes[o.nodes].Name], order.Table}, cfg.Nodes[:o.nodes]
	s.plain = ent.NewClient(ent.Driver(entsql.OpenDB(dialect.MySQL, s.whole.db)))
	if s.repo, err = repo.Open(ctx, cfg); err != nil {
		return nil, err
	}
	if err := errors.Join(s.repo.Migrate(ctx), s.plain.Schema.Create(ctx)); err != nil {
		return nil, err
	}
	if err := s.load(ctx); err != nil {
		return nil, err
	}
	// A migration folds the rank index's log, as a running process does within seconds.
	if s.ruled, err = repo.Open(ctx, cfg); err == nil {
		err = s.ruled.Migrate(ctx)
	}
	if err != nil {
		return nil, err
	}
	// The shop's schema declares no policy. ent would evaluate one at this same point.
	s.ruled.Order.Intercept(ent.TraverseFunc(privacy.Policies{privacy.Policy{Query: privacy.QueryPolicy{hideCancelled{}, privacy.AlwaysAllowRule()}}}.EvalQuery))
	if !o.vitess {
		return s, nil
	}
	shards, err := s.loadShards(ctx, prefix)
	if err == nil {
		s.peer, err = startVitess(ctx, server, shards)
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

type hideCancelled struct{}

func (hideCancelled) EvalQuery(_ context.Context, q ent.Query) error {
	q.(*ent.OrderQuery).Where(order.StatusNEQ(order.StatusCancelled))
	return privacy.Skip
}

// configure returns the config of some databases, which it makes if need be.
func (s *shop) configure(ctx context.Context, prefix string, nodes int) (cfg shardkit.Config, err error) {
	cfg.Tables = s.options.tables
	for i := range nodes {
		server := s.server.Clone()
		server.DBName = fmt.Sprint(prefix, "_", i)
		if _, err := s.admin.ExecContext(ctx, "CREATE DATABASE IF NOT EXISTS "+server.DBName); err != nil {
			return cfg, err
		}
		connector, err := mysql.NewConnector(server)
		if err != nil {
			return cfg, err
		}
		db := sql.OpenDB(connector)
		db.SetMaxIdleConns(s.options.tables)
		s.databases[server.DBName], s.ownPools[db] = db, sql.OpenDB(connector)
		cfg.Nodes = append(cfg.Nodes, shardkit.NodeConfig{Name: server.DBName, DSN: server.FormatDSN()})
	}
	return cfg, nil
}

func (s *shop) close() error {
	err := errors.Join(s.repo.Close(), s.ruled.Close())
	if s.peer != nil {
		err = errors.Join(err, s.peer.close())
	}
	for name := range s.databases {
		if !s.keep || strings.Contains(name, "_new_") {
			_, dropErr := s.admin.ExecContext(context.Background(), "DROP DATABASE "+name)
			err = errors.Join(err, dropErr)
		}
	}
	return err
}

// load stores the orders through the repositories, unless a kept run has, and copies them to one table.
func (s *shop) load(ctx context.Context) error {
	var usersByTable [][]int64
	places, databaseOf := map[string]int{}, map[string]string{}
	for user := range int64(max(s.orders/ordersPerUser, 1)) {
		at, err := s.repo.Order.Locate(ctx, user)
		if err != nil {
			return err
		}
		if _, seen := places[at.Table]; !seen {
			places[at.Table], usersByTable = len(usersByTable), append(usersByTable, nil)
			s.tables[at.Table], databaseOf[at.Table] = table{s.databases[at.Node], at.Table}, at.Node
		}
		usersByTable[places[at.Table]] = append(usersByTable[places[at.Table]], user)
	}
	switch have, err := s.repo.Order.Count(ctx); {
	case err != nil || have == s.orders:
		return err
	case have > 0:
		return errors.New("an earlier run left the databases entshard_bench_* half loaded; drop them")
	}

	began := time.Now()
	if err := s.loadSmallTables(ctx); err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(7, 7))
	at, note := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC), s.note()
	statuses := []order.Status{order.StatusNew, order.StatusPaid, order.StatusShipped, order.StatusCancelled}
	for done := 0; done < s.orders; {
		builders := make([]*repo.OrderCreate, min(s.orders-done, 10_000))
		for i := range builders {
			users := usersByTable[random.IntN(len(usersByTable))]
			if s.skewed {
				users = usersByTable[done*len(usersByTable)/s.orders]
			}
			at, done = at.Add(time.Duration(random.Int64N(30_000_000))*time.Microsecond), done+1
			builders[i] = s.repo.Order.Create(users[random.IntN(len(users))]).SetMerchantID(1 + random.Int64N(merchants)).SetRegionID(1 + random.IntN(regions)).
				SetAmount(random.Int64N(100_000)).SetStatus(statuses[random.IntN(len(statuses))]).SetNote(note).SetCreatedAt(at)
		}
		orders, err := s.repo.Order.CreateBulk(ctx, builders...)
		if err != nil {
			return err
		}
		var items []*repo.OrderItemCreate
		for i := 0; i < len(orders); i += withItems {
			for range 2 {
				items = append(items, s.repo.OrderItem.Create(orders[i].ID).SetSku(fmt.Sprint("sku ", random.IntN(20))))
			}
		}
		if _, err := s.repo.OrderItem.CreateBulk(ctx, items...); err != nil {
			return err
		}
	}
	fmt.Fprintf(os.Stderr, "loaded %d orders in %s\n", s.orders, time.Since(began).Round(time.Second))

	for _, kind := range []struct{ table, columns, order string }{{"orders", orderColumns, "created_at"}, {"order_items", "id, order_id, sku, quantity", "id"}} {
		var sources []string
		for name, database := range databaseOf {
			sources = append(sources, fmt.Sprintf("SELECT %s FROM %s.%s", kind.columns, database, strings.Replace(name, "orders", kind.table, 1)))
		}
		query := fmt.Sprintf("INSERT INTO %s (%s) %s ORDER BY %s", kind.table, kind.columns, strings.Join(sources, " UNION ALL "), kind.order)
		if _, err := s.whole.db.ExecContext(ctx, query); err != nil {
			return err
		}
	}
	for _, t := range append(s.allTables(), s.whole) {
		if _, err := t.db.ExecContext(ctx, "ANALYZE TABLE "+t.name+", "+strings.Replace(t.name, "orders", "order_items", 1)); err != nil {
			return err
		}
	}
	return nil
}

func (s *shop) loadSmallTables(ctx context.Context) error {
	sharded, plain := make([]*repo.MerchantCreate, merchants), make([]*ent.MerchantCreate, merchants)
	for i := range sharded {
		id, name := int64(i+1), fmt.Sprint("merchant ", i+1)
		sharded[i], plain[i] = s.repo.Merchant.Create().SetID(id).SetName(name), s.plain.Merchant.Create().SetID(id).SetName(name)
	}
	_, err := s.repo.Merchant.CreateBulk(ctx, sharded...)
	for id := 1; id <= regions; id++ {
		name, rate := fmt.Sprint("region ", id), float64(1-id%2)
		err = errors.Join(err, s.repo.Region.Create().SetID(id).SetName(name).SetTaxRate(rate).Exec(ctx), s.plain.Region.Create().SetID(id).SetName(name).SetTaxRate(rate).Exec(ctx))
	}
	return errors.Join(err, s.plain.Merchant.CreateBulk(plain...).Exec(ctx))
}

func (s *shop) allTables() (tables []table) {
	for _, t := range s.tables {
		tables = append(tables, t)
	}
	return tables
}
