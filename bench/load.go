package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/entshard/entshard/ent"
	"github.com/entshard/entshard/repo"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/repokit"
)

const manyClients = 32

// New orders are older than all others and have users of their own, so they change no answer.
var longAgo = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

const newUsers = 1 << 40

var newIDs atomic.Int64

func (s *shop) newOrder(client *ent.Client) *ent.OrderCreate {
	return client.Order.Create().SetUserID(newUsers + rand.Int64N(100_000)).SetMerchantID(1).SetRegionID(1).SetAmount(rand.Int64N(100_000)).SetNote(s.note()).SetCreatedAt(longAgo)
}

func (s *shop) note() string { return strings.Repeat("n", s.width) }

func (s *shop) create(ctx context.Context, n int) ([]int64, error) {
	builders := make([]*repo.OrderCreate, n)
	for i := range builders {
		builders[i] = s.repo.Order.Create(newUsers + rand.Int64N(100_000)).SetMerchantID(1).SetRegionID(1).SetAmount(rand.Int64N(100_000)).SetNote(s.note()).SetCreatedAt(longAgo)
	}
	if n == 1 {
		return single(1, builders[0].Exec(ctx))
	}
	orders, err := s.repo.Order.CreateBulk(ctx, builders...)
	return single(len(orders), err)
}

// insertion gives the IDs itself, which spares Vitess its sequences.
func (s *shop) insertion(t table, n int) (query string, args []any) {
	args = make([]any, 0, 5*n)
	for range n {
		args = append(args, 1<<62+time.Now().UnixMilli()<<16+newIDs.Add(1)%(1<<16), newUsers+rand.Int64N(100_000), rand.Int64N(100_000), s.note(), longAgo)
	}
	return "INSERT INTO " + t.name + " (id, user_id, merchant_id, region_id, amount, note, created_at) VALUES " + strings.Repeat(", (?, ?, 1, 1, ?, ?, ?)", n)[2:], args
}

func (s *shop) insert(ctx context.Context, t table, n int) ([]int64, error) {
	query, args := s.insertion(t, n)
	result, err := t.db.ExecContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	return single(result.RowsAffected())
}

func (s *shop) creates(name string, n int) comparison {
	c := comparison{name, []contender{
		{"entshard", func(ctx context.Context, _ int) ([]int64, error) { return s.create(ctx, n) }},
		{"hand-written SQL, one table", func(ctx context.Context, _ int) ([]int64, error) { return s.insert(ctx, s.whole, n) }},
	}}
	if n == 1 {
		c.contenders = append(c.contenders, s.bareCommit())
	} else {
		c.contenders = append(c.contenders, s.bareBulk(n))
	}
	if s.peer != nil {
		c.contenders = append(c.contenders, contender{"Vitess", func(ctx context.Context, _ int) ([]int64, error) { return s.insert(ctx, s.peer.oltp, n) }})
	}
	return c
}

// forgetNewOrders leaves a kept run as it was loaded.
func (s *shop) forgetNewOrders(ctx context.Context) (err error) {
	tables := append(s.allTables(), s.whole)
	if s.peer != nil {
		tables = append(tables, s.peer.oltp)
	}
	for _, t := range tables {
		_, deleteErr := t.db.ExecContext(ctx, "DELETE FROM "+t.name+" WHERE user_id >= ?", newUsers)
		err = errors.Join(err, deleteErr)
	}
	return err
}

// throughput gives each contender the machine in turn, in random order, with many clients.
func (c comparison) throughput(ctx context.Context, budget time.Duration) error {
	const rounds = 12
	var turns []int
	for range rounds {
		turns = append(turns, rand.Perm(len(c.contenders))...)
	}
	times, spent := make([][]time.Duration, len(c.contenders)), make([]time.Duration, len(c.contenders))
	for _, i := range turns {
		began, own := time.Now(), make([][]time.Duration, manyClients)
		var clients errgroup.Group
		for client := range own {
			clients.Go(func() (err error) {
				for at := time.Now(); at.Sub(began) < budget && err == nil; at = time.Now() {
					_, err = c.contenders[i].run(ctx, rand.IntN(1<<30))
					own[client] = append(own[client], time.Since(at))
				}
				return err
			})
		}
		if err := clients.Wait(); err != nil {
			return fmt.Errorf("%s: %w", c.contenders[i].name, err)
		}
		times[i], spent[i] = append(times[i], slices.Concat(own...)...), spent[i]+time.Since(began)
		// What a contender has left to the background must not count against the next.
		time.Sleep(1500 * time.Millisecond)
	}
	fmt.Println(c.name)
	rate := func(i int) float64 { return float64(len(times[i])) / spent[i].Seconds() }
	for i, who := range c.contenders {
		slices.Sort(times[i])
		fmt.Printf("  %-44s %8.0f a second %6.2f×, p99 %8.1f ms\n", who.name, rate(i), rate(0)/rate(i), times[i][len(times[i])*99/100].Seconds()*1000)
	}
	return nil
}

// mix has, of 100 calls, 40 by ID, 30 lists, 15 creates, 14 pages by cursor and one at offset 1,000.
func mix(byName map[string]comparison) comparison {
	shares := map[string]int{"Get": 40, "ListByUser": 30, "Create": 15, "SeekPage of 20": 14, "AdminPage at 1000": 1}
	c := comparison{name: fmt.Sprintf("A mix of calls at %d clients", manyClients)}
	for _, who := range []string{"entshard", "Vitess", "Vitess, streaming"} {
		var calls []contender
		for name, share := range shares {
			all := byName[name].contenders
			at := slices.IndexFunc(all, func(c contender) bool { return c.name == who })
			if at < 0 {
				at = slices.IndexFunc(all, func(c contender) bool { return strings.HasPrefix(who, c.name) })
			}
			if at >= 0 {
				calls = append(calls, slices.Repeat(all[at:at+1], share)...)
			}
		}
		if calls != nil {
			c.contenders = append(c.contenders, contender{who, func(ctx context.Context, input int) ([]int64, error) {
				return calls[input%len(calls)].run(ctx, input/len(calls))
			}})
		}
	}
	return c
}

// rankCost compares creates in three new shops: with the rank index, without it, and with only its triggers and log.
func (s *shop) rankCost(ctx context.Context) (c comparison, closeAll func(), err error) {
	c.name = fmt.Sprintf("Create at %d clients", manyClients)
	without := *repo.Schema()
	without.Indexes = nil
	var clusters []*repokit.Cluster
	ctx, stop := context.WithCancel(ctx)
	closeAll = func() {
		stop()
		for _, cluster := range clusters {
			_ = cluster.Close() // their databases are dropped
		}
	}
	var configs []shardkit.Config
	for i, schema := range []*repokit.Schema{repo.Schema(), &without, &without} {
		cfg, err := s.configure(ctx, fmt.Sprint("entshard_bench_new_", time.Now().UnixMilli()), s.nodes)
		if err != nil {
			return c, closeAll, err
		}
		cluster, err := repokit.Open(ctx, cfg, schema)
		if err != nil {
			return c, closeAll, err
		}
		if clusters, err = append(clusters, cluster), cluster.Migrate(ctx); err != nil {
			return c, closeAll, err
		}
		configs = append(configs, cfg)
		client := ent.NewClient(ent.Driver(cluster.Session()))
		c.contenders = append(c.contenders, contender{[]string{"entshard", "entshard with no rank index", floor + "its triggers, and the log unread"}[i], func(ctx context.Context, _ int) ([]int64, error) {
			return nil, s.newOrder(client).SetCreatedAt(time.Now()).Exec(ctx)
		}})
	}
	for i, n := range configs[0].Nodes {
		err = errors.Join(err, s.bareLog(ctx, n.Name, configs[2].Nodes[i].Name))
	}
	return c, closeAll, err
}
