package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	entsql "entgo.io/ent/dialect/sql"

	"github.com/entshard/entshard/ent"
	"github.com/entshard/entshard/ent/order"
	"github.com/entshard/entshard/repo"
	"github.com/entshard/entshard/shardkit"
)

const (
	pageSize    = 20
	adminPageAt = "AdminPage at "
)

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

var offsets = []int{1, 40, 100, 1000, 10_000, 100_000, 1_000_000}

// A variant is a view, with its filter in SQL.
type variant struct {
	name, where string
	view        repo.OrderView
}

func (s *shop) comparisons(ctx context.Context) ([]comparison, error) {
	all, pageEnds, err := s.samples(ctx)
	if err != nil {
		return nil, err
	}
	whole := variant{"", "TRUE", s.repo.Order.OrderView}
	list := s.pointReads(all, whole)
	seek := func(from []sample, v variant, where string, size int) {
		from, stepErr := stepOn(ctx, from, v, size)
		v.name += where
		list, err = append(list, s.seekPage(from, v, size)), errors.Join(err, stepErr)
	}
	seek(pageEnds, whole, "", pageSize)
	seek(pageEnds, whole, "", 500)
	seek(pageEnds[:1], whole, ", near the start", pageSize)
	seek(pageEnds[len(pageEnds)-1:], whole, ", near the end", pageSize)
	list = append(list, s.firstPage(whole))
	for _, offset := range offsets {
		if offset < s.orders {
			list = append(list, s.adminPage(whole, offset))
		}
	}
	ruled := variant{", under a rule", "status <> 'cancelled'", s.ruled.Order.OrderView}
	list = append(list, s.pointReads(slices.DeleteFunc(slices.Clone(all), func(x sample) bool { return x.Status == order.StatusCancelled }), ruled)...)
	for _, v := range []variant{{", filtered", "status = 'paid'", s.repo.Order.Where(order.StatusEQ(order.StatusPaid))}, ruled} {
		seek(pageEnds, v, "", pageSize)
		list = append(list, s.firstPage(v), s.adminPage(v, s.orders/20))
	}
	return slices.Concat(list, []comparison{s.stream()}, s.reads(all), s.aggregates(all), s.writes(all), []comparison{s.creates("Create", 1), s.creates("CreateBulk of 1000", 1000)}), err
}

// stepOn turns one page of a view after each sample, so that the cursors are those of a walk through it.
func stepOn(ctx context.Context, from []sample, v variant, size int) (ends []sample, err error) {
	for _, x := range from {
		page, err := v.view.SeekPage(ctx, x.cursor, size)
		if err != nil {
			return nil, err
		}
		if page.HasNext {
			ends = append(ends, sample{Order: page.Items[size-1], cursor: page.Next})
		}
	}
	return ends, nil
}

func (s *shop) firstPage(v variant) comparison {
	asOne := func(ctx context.Context, t table, _ int) ([]int64, error) {
		return ids(t.orders(ctx, t.from()+" WHERE "+v.where+newestFirst+" LIMIT ?", pageSize))
	}
	return s.besideVitess(comparison{"The first page" + v.name, []contender{
		{"entshard", func(ctx context.Context, _ int) ([]int64, error) { return pageIDs(v.view.SeekPage(ctx, "", pageSize)) }},
		{"one query per table", func(ctx context.Context, _ int) ([]int64, error) {
			return ids(rewrite(ctx, s.allTables(), table.from, " WHERE "+v.where, nil, 0, pageSize))
		}},
		{"one unsharded table", func(ctx context.Context, input int) ([]int64, error) { return asOne(ctx, s.whole, input) }},
		s.bareFirstRows(v),
	}}, asOne)
}

// on returns a contender that works on the samples in turn.
func on(samples []sample, name string, run func(context.Context, sample) ([]int64, error)) contender {
	return contender{name, func(ctx context.Context, input int) ([]int64, error) { return run(ctx, samples[input%len(samples)]) }}
}

func (s *shop) pointReads(samples []sample, v variant) []comparison {
	// Vitess is given the user too, or it would ask all shards.
	get := func(ctx context.Context, t table, input int) ([]int64, error) {
		x := samples[input%len(samples)]
		return ids(t.orders(ctx, t.from()+" WHERE id = ? AND user_id = ?"+v.and(), x.ID, x.UserID))
	}
	byID := func(t table) string { return t.from() + " WHERE id = ?" + v.and() }
	byUser := func(t table) string {
		return t.forcing("order_user_id_sort_newest") + " WHERE user_id = ?" + v.and() + newestFirst + " LIMIT " + strconv.Itoa(pageSize)
	}
	list := func(ctx context.Context, t table, input int) ([]int64, error) {
		return ids(t.orders(ctx, byUser(t), samples[input%len(samples)].UserID))
	}
	plain := func() *ent.OrderQuery {
		return s.plain.Order.Query().Where(func(s *entsql.Selector) { s.Where(entsql.ExprP(v.where)) })
	}
	return []comparison{
		s.besideVitess(comparison{"Get" + v.name, []contender{
			on(samples, "entshard", func(ctx context.Context, x sample) ([]int64, error) { return orderID(v.view.Get(ctx, x.ID)) }),
			on(samples, "hand-written SQL", func(ctx context.Context, x sample) ([]int64, error) {
				return ids(x.table.orders(ctx, byID(x.table), x.ID))
			}),
			on(samples, "plain ent, one table", func(ctx context.Context, x sample) ([]int64, error) {
				return orderID(plain().Where(order.ID(x.ID)).Only(ctx))
			}),
			s.bareRead(samples, byID, func(x sample) int64 { return x.ID }),
		}}, get),
		s.besideVitess(comparison{"ListByUser" + v.name, []contender{
			on(samples, "entshard", func(ctx context.Context, x sample) ([]int64, error) {
				return pageIDs(v.view.ListByUser(ctx, x.UserID, "", pageSize))
			}),
			{"hand-written SQL", func(ctx context.Context, input int) ([]int64, error) {
				return list(ctx, samples[input%len(samples)].table, input)
			}},
			on(samples, "plain ent, one table", func(ctx context.Context, x sample) ([]int64, error) {
				return ids(plain().Where(order.UserID(x.UserID)).Order(ent.Desc(order.FieldCreatedAt, order.FieldID)).Limit(pageSize).All(ctx))
			}),
			s.bareRead(samples, byUser, func(x sample) int64 { return x.UserID }),
		}}, list),
	}
}

func (v variant) and() string { return strings.TrimSuffix(" AND "+v.where, " AND TRUE") }

func (s *shop) seekPage(pageEnds []sample, v variant, size int) comparison {
	after, tables := " WHERE (created_at < ? OR (created_at = ? AND id < ?))"+v.and(), s.allTables()
	asOne := func(ctx context.Context, t table, input int) ([]int64, error) {
		x := pageEnds[input%len(pageEnds)]
		return ids(t.orders(ctx, t.from()+after+newestFirst+" LIMIT ?", x.CreatedAt, x.CreatedAt, x.ID, size))
	}
	return s.besideVitess(comparison{fmt.Sprintf("SeekPage of %d%s", size, v.name), []contender{
		on(pageEnds, "entshard", func(ctx context.Context, x sample) ([]int64, error) {
			return pageIDs(v.view.SeekPage(ctx, x.cursor, size))
		}),
		on(pageEnds, "one query per table", func(ctx context.Context, x sample) ([]int64, error) {
			return ids(rewrite(ctx, tables, table.from, after, []any{x.CreatedAt, x.CreatedAt, x.ID}, 0, size))
		}),
		{"one unsharded table", func(ctx context.Context, input int) ([]int64, error) { return asOne(ctx, s.whole, input) }},
	}}, asOne)
}

// unranked is a condition that costs nothing, and that no rank index covers.
func unranked(s *entsql.Selector) { s.Where(entsql.ExprP("2 > 1")) }

func (s *shop) adminPage(v variant, offset int) comparison {
	tables, where := s.allTables(), " WHERE "+v.where
	by := func(view repo.OrderView) func(context.Context, int) ([]int64, error) {
		return func(ctx context.Context, input int) ([]int64, error) {
			return pageIDs(view.AdminPage(ctx, offset+input%pageSize, pageSize))
		}
	}
	c := s.besideVitess(comparison{fmt.Sprintf("%s%d%s", adminPageAt, offset, v.name), []contender{
		{"entshard", by(v.view)},
		{"entshard, by selection", by(v.view.Where(unranked))},
		{"rewrite with an index hint", func(ctx context.Context, input int) ([]int64, error) {
			return ids(rewrite(ctx, tables, table.hinted, where, nil, offset+input%pageSize, pageSize))
		}},
		{"one unsharded table, keys first", func(ctx context.Context, input int) ([]int64, error) {
			query := s.whole.from() + " JOIN (SELECT id FROM orders FORCE INDEX (order_sort_newest)" + where + newestFirst + " LIMIT ? OFFSET ?) page USING (id)" + newestFirst
			return ids(s.whole.orders(ctx, query, pageSize, offset+input%pageSize))
		}},
	}}, func(ctx context.Context, t table, input int) ([]int64, error) {
		return ids(t.orders(ctx, t.hinted()+where+newestFirst+" LIMIT ? OFFSET ?", pageSize, offset+input%pageSize))
	})
	if !s.skewed {
		c.contenders = append(c.contenders, s.bareWalk(v, offset))
	}
	return c
}

// entriesRead prints the server's count of the index entries that a selection reads.
func (s *shop) entriesRead(ctx context.Context) error {
	read := func() (n float64, err error) {
		const query = "SELECT SUM(variable_value) FROM performance_schema.global_status WHERE variable_name IN ('Handler_read_next', 'Handler_read_prev', 'Handler_read_key')"
		err = s.admin.QueryRowContext(ctx, query).Scan(&n)
		return n, err
	}
	fmt.Println("Entries read by a selection, per row skipped")
	for _, offset := range offsets {
		if offset < 10_000 || offset >= s.orders {
			continue
		}
		before, beforeErr := read()
		_, pageErr := s.repo.Order.Where(unranked).AdminPage(ctx, offset, pageSize)
		after, err := read()
		if err = errors.Join(beforeErr, pageErr, err); err != nil {
			return err
		}
		fmt.Printf("  at %-31d %10.2f\n", offset, (after-before)/float64(offset))
	}
	return nil
}
