package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/entshard/entshard/ent"
	"github.com/entshard/entshard/shardkit"
)

const pageSize = 20

func ids(orders []*ent.Order, err error) ([]int64, error) {
	list := make([]int64, len(orders))
	for i, o := range orders {
		list[i] = o.ID
	}
	return list, err
}

func pageIDs(page shardkit.Page[*ent.Order], err error) ([]int64, error) { return ids(page.Items, err) }

// A sample is an order, its table, and the cursor that follows it.
type sample struct {
	*ent.Order
	table  table
	cursor shardkit.Cursor
}

// samples returns the orders of pages spread over all depths.
func (s *shop) samples(ctx context.Context) (all, pageEnds []sample, err error) {
	const pages = 50
	for i := range pages {
		page, err := s.repo.Order.AdminPage(ctx, i*s.orders/(pages+1), pageSize)
		if err != nil {
			return nil, nil, err
		}
		for _, o := range page.Items {
			at, err := s.repo.Order.Locate(ctx, o.UserID)
			if err != nil {
				return nil, nil, err
			}
			all = append(all, sample{o, s.tables[at.Table], page.Next})
		}
		pageEnds = append(pageEnds, all[len(all)-1])
	}
	return all, pageEnds, nil
}

func (s *shop) comparisons(ctx context.Context) ([]comparison, error) {
	all, pageEnds, err := s.samples(ctx)
	if err != nil {
		return nil, err
	}
	list := append(s.pointReads(all), s.seekPage(pageEnds, pageSize), s.seekPage(pageEnds, 500))
	for _, offset := range []int{1000, 10_000, 100_000, 1_000_000} {
		if offset < s.orders {
			list = append(list, s.adminPage(offset))
		}
	}
	return slices.Concat(list, []comparison{s.stream()}, s.reads(all), s.aggregates(all), s.writes(all)), nil
}

// on returns a contender that works on the samples in turn.
func on(samples []sample, name string, run func(context.Context, sample) ([]int64, error)) contender {
	return contender{name, func(ctx context.Context, input int) ([]int64, error) { return run(ctx, samples[input%len(samples)]) }}
}

func (s *shop) pointReads(samples []sample) []comparison {
	return []comparison{
		{"Get", []contender{
			on(samples, "entshard", func(ctx context.Context, x sample) ([]int64, error) {
				o, err := s.repo.Order.Get(ctx, x.ID)
				if err != nil {
					return nil, err
				}
				return []int64{o.ID}, nil
			}),
			on(samples, "hand-written SQL", func(ctx context.Context, x sample) ([]int64, error) {
				return ids(x.table.orders(ctx, x.table.from()+" WHERE id = ?", x.ID))
			}),
		}},
		{"ListByUser", []contender{
			on(samples, "entshard", func(ctx context.Context, x sample) ([]int64, error) {
				return pageIDs(s.repo.Order.ListByUser(ctx, x.UserID, "", pageSize))
			}),
			on(samples, "hand-written SQL", func(ctx context.Context, x sample) ([]int64, error) {
				return ids(x.table.orders(ctx, x.table.from()+" WHERE user_id = ?"+newestFirst+" LIMIT ?", x.UserID, pageSize))
			}),
		}},
	}
}

func (s *shop) seekPage(pageEnds []sample, size int) comparison {
	const after = " WHERE created_at < ? OR (created_at = ? AND id < ?)"
	tables := s.allTables()
	return comparison{fmt.Sprintf("SeekPage of %d", size), []contender{
		on(pageEnds, "entshard", func(ctx context.Context, x sample) ([]int64, error) {
			return pageIDs(s.repo.Order.SeekPage(ctx, x.cursor, size))
		}),
		on(pageEnds, "one query per table", func(ctx context.Context, x sample) ([]int64, error) {
			return ids(rewrite(ctx, tables, table.from, after, []any{x.CreatedAt, x.CreatedAt, x.ID}, 0, size))
		}),
		on(pageEnds, "one unsharded table", func(ctx context.Context, x sample) ([]int64, error) {
			return ids(s.whole.orders(ctx, s.whole.from()+after+newestFirst+" LIMIT ?", x.CreatedAt, x.CreatedAt, x.ID, size))
		}),
	}}
}

func (s *shop) adminPage(offset int) comparison {
	tables := s.allTables()
	rewriteWith := func(from func(table) string) func(context.Context, int) ([]int64, error) {
		return func(ctx context.Context, input int) ([]int64, error) {
			return ids(rewrite(ctx, tables, from, "", nil, offset+input%pageSize, pageSize))
		}
	}
	return comparison{fmt.Sprintf("AdminPage at %d", offset), []contender{
		{"entshard", func(ctx context.Context, input int) ([]int64, error) {
			return pageIDs(s.repo.Order.AdminPage(ctx, offset+input%pageSize, pageSize))
		}},
		{"rewrite", rewriteWith(table.from)},
		{"rewrite with an index hint", rewriteWith(table.hinted)},
		{"one unsharded table, keys first", func(ctx context.Context, input int) ([]int64, error) {
			query := s.whole.from() + " JOIN (SELECT id FROM orders" + newestFirst + " LIMIT ? OFFSET ?) page USING (id)" + newestFirst
			return ids(s.whole.orders(ctx, query, pageSize, offset+input%pageSize))
		}},
	}}
}
