package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/entshard/entshard/ent"
)

const newestFirst = " ORDER BY created_at DESC, id DESC"

func scanOrder(rows *sql.Rows) (*ent.Order, error) {
	var o ent.Order
	var merchant, region sql.NullInt64
	var number sql.NullString
	err := rows.Scan(&o.ID, &o.UserID, &merchant, &region, &o.Amount, &o.Quantity, &o.Status, &o.Note, &o.CreatedAt, &number)
	o.MerchantID, o.RegionID, o.OrderNo = merchant.Int64, int(region.Int64), number.String
	return &o, err
}

// each runs hand-written SQL for whole rows.
func (t table) each(ctx context.Context, visit func(*ent.Order), query string, args ...any) error {
	rows, err := t.db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		o, err := scanOrder(rows)
		if err != nil {
			return err
		}
		visit(o)
	}
	return rows.Err()
}

func (t table) orders(ctx context.Context, query string, args ...any) (orders []*ent.Order, err error) {
	err = t.each(ctx, func(o *ent.Order) { orders = append(orders, o) }, query, args...)
	return orders, err
}

func (t table) from() string { return "SELECT " + orderColumns + " FROM " + t.name }

// hinted keeps MySQL on the sort index, which it leaves for a filesort at large limits.
func (t table) hinted() string { return t.forcing("order_sort_newest") }

func (t table) forcing(index string) string {
	return t.from() + " FORCE INDEX (" + t.index(index) + ")"
}

func (t table) index(name string) string { return name + strings.TrimPrefix(t.name, "orders") }

// rewrite is how other systems page: each table gets LIMIT offset+size, and the streams are merged.
func rewrite(ctx context.Context, tables []table, from func(table) string, where string, args []any, offset, size int) (page []*ent.Order, err error) {
	streams, heads := make([]*sql.Rows, len(tables)), make([]*ent.Order, len(tables))
	advance := func(i int) (err error) {
		if heads[i] = nil; !streams[i].Next() {
			return streams[i].Err()
		}
		heads[i], err = scanOrder(streams[i])
		return err
	}
	// Cancelling drops a stream's connection, which beats reading a long rest of it.
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		const worthDropping = 5000
		if offset >= worthDropping {
			cancel()
		}
		for _, rows := range streams {
			if rows != nil {
				if closeErr := rows.Close(); offset < worthDropping {
					err = errors.Join(err, closeErr)
				}
			}
		}
		cancel()
	}()
	var group errgroup.Group
	for i, t := range tables {
		group.Go(func() (err error) {
			query := fmt.Sprintf("%s%s%s LIMIT %d", from(t), where, newestFirst, offset+size)
			if streams[i], err = t.db.QueryContext(ctx, query, args...); err != nil { //nolint:rowserrcheck,sqlclosecheck // see advance and the defer
				return err
			}
			return advance(i)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for taken := 0; taken < offset+size; taken++ {
		first := -1
		for i, head := range heads {
			if head != nil && (first < 0 || newer(head, heads[first])) {
				first = i
			}
		}
		if first < 0 {
			break
		}
		if taken >= offset {
			page = append(page, heads[first])
		}
		if err := advance(first); err != nil {
			return nil, err
		}
	}
	return page, nil
}

func newer(a, b *ent.Order) bool {
	order := a.CreatedAt.Compare(b.CreatedAt)
	return order > 0 || order == 0 && a.ID > b.ID
}
