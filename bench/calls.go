package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	entsql "entgo.io/ent/dialect/sql"

	"github.com/entshard/entshard/ent"
	"github.com/entshard/entshard/ent/order"
	"github.com/entshard/entshard/ent/orderitem"
	"github.com/entshard/entshard/ent/predicate"
	"github.com/entshard/entshard/ent/region"
	"github.com/entshard/entshard/repo"
	"github.com/entshard/entshard/shardkit/aggregate"
)

type job = func(context.Context, sample) ([]int64, error)

// besidePlainEnt compares a call with the same work by plain ent on one table.
func besidePlainEnt(samples []sample, name string, sharded, plain job) comparison {
	return comparison{name, []contender{on(samples, "entshard", sharded), on(samples, "plain ent, one table", plain)}}
}

func single[N int | int64](n N, err error) ([]int64, error) { return []int64{int64(n)}, err }

func orderID(o *ent.Order, err error) ([]int64, error) {
	if err != nil {
		return nil, err
	}
	return []int64{o.ID}, nil
}

func truth(yes bool, err error) ([]int64, error) { return single(map[bool]int{true: 1}[yes], err) }

func (s *shop) newest() *ent.OrderQuery {
	return s.plain.Order.Query().Order(ent.Desc(order.FieldCreatedAt, order.FieldID))
}

func (s *shop) reads(samples []sample) []comparison {
	r, paid := s.repo.Order, order.StatusEQ(order.StatusPaid)
	edges := func(orders []*ent.Order, err error) (answer []int64, _ error) {
		for _, o := range orders {
			answer = append(answer, o.ID, int64(len(o.Edges.Items)), o.Edges.Merchant.ID)
		}
		return answer, err
	}
	local := []predicate.Order{order.HasItemsWith(orderitem.Sku("sku 1")), order.HasRegionWith(region.TaxRateGT(0))}
	return []comparison{
		besidePlainEnt(samples, "First",
			func(ctx context.Context, _ sample) ([]int64, error) { return orderID(r.First(ctx)) },
			func(ctx context.Context, _ sample) ([]int64, error) { return orderID(s.newest().First(ctx)) }),
		besidePlainEnt(samples, "Exist",
			func(ctx context.Context, x sample) ([]int64, error) {
				return truth(r.Where(order.Amount(x.Amount)).Exist(ctx))
			},
			func(ctx context.Context, x sample) ([]int64, error) {
				return truth(s.plain.Order.Query().Where(order.Amount(x.Amount)).Exist(ctx))
			}),
		besidePlainEnt(samples, "ByUser of three, a page",
			func(ctx context.Context, x sample) ([]int64, error) {
				return pageIDs(r.ByUser(x.UserID, x.UserID+1, x.UserID+2).SeekPage(ctx, "", pageSize))
			},
			func(ctx context.Context, x sample) ([]int64, error) {
				return ids(s.newest().Where(order.UserIDIn(x.UserID, x.UserID+1, x.UserID+2)).Limit(pageSize).All(ctx))
			}),
		besidePlainEnt(samples, "A page with items and merchants",
			func(ctx context.Context, _ sample) ([]int64, error) {
				page, err := r.WithItems().WithMerchant().SeekPage(ctx, "", pageSize)
				return edges(page.Items, err)
			},
			func(ctx context.Context, _ sample) ([]int64, error) {
				return edges(s.newest().WithItems().WithMerchant().Limit(pageSize).All(ctx))
			}),
		besidePlainEnt(samples, "Count by item and region",
			func(ctx context.Context, _ sample) ([]int64, error) { return single(r.Where(local...).Count(ctx)) },
			func(ctx context.Context, _ sample) ([]int64, error) {
				return single(s.plain.Order.Query().Where(local...).Count(ctx))
			}),
		besidePlainEnt(samples, "Count, filtered",
			func(ctx context.Context, _ sample) ([]int64, error) { return single(r.Where(paid).Count(ctx)) },
			func(ctx context.Context, _ sample) ([]int64, error) {
				return single(s.plain.Order.Query().Where(paid).Count(ctx))
			}),
	}
}

func (s *shop) aggregates(samples []sample) []comparison {
	r, f := s.repo.Order, repo.OrderFields
	plain := func(expression string) job {
		return func(ctx context.Context, _ sample) ([]int64, error) {
			return single(s.plain.Order.Query().Aggregate(func(*entsql.Selector) string { return expression }).Int(ctx))
		}
	}
	top := func(name string, by aggregate.Grouping[ent.Order, int64], column string) comparison {
		return besidePlainEnt(samples, name,
			func(ctx context.Context, _ sample) (answer []int64, _ error) {
				groups, err := aggregate.Top(ctx, r, by, f.Amount.Sum(), 10)
				for _, g := range groups {
					answer = append(answer, g.Key, g.Value)
				}
				return answer, err
			},
			func(ctx context.Context, _ sample) (answer []int64, _ error) {
				var groups []struct {
					UserID     int64 `sql:"user_id"`
					MerchantID int64 `sql:"merchant_id"`
					Total      int64 `sql:"total"`
				}
				err := s.plain.Order.Query().Order(func(s *entsql.Selector) { s.OrderBy(entsql.Desc("total"), column) }).Limit(10).
					GroupBy(column).Aggregate(ent.As(ent.Sum(order.FieldAmount), "total")).Scan(ctx, &groups)
				for _, g := range groups {
					answer = append(answer, g.UserID+g.MerchantID, g.Total)
				}
				return answer, err
			})
	}
	return []comparison{
		besidePlainEnt(samples, "Sum", func(ctx context.Context, _ sample) ([]int64, error) {
			return single(aggregate.Of(ctx, r, f.Amount.Sum()))
		}, plain("SUM(amount)")),
		besidePlainEnt(samples, "Avg", func(ctx context.Context, _ sample) ([]int64, error) {
			mean, err := aggregate.Of(ctx, r, f.Amount.Avg())
			if err != nil {
				return nil, err
			}
			return single(mean.Num().Int64()/mean.Denom().Int64(), nil)
		}, plain("FLOOR(AVG(amount))")),
		besidePlainEnt(samples, "Max", func(ctx context.Context, _ sample) ([]int64, error) {
			most, err := aggregate.Of(ctx, r, f.Amount.Max())
			return single(most.V, err)
		}, plain("MAX(amount)")),
		besidePlainEnt(samples, "CountDistinct of the key", func(ctx context.Context, _ sample) ([]int64, error) {
			return single(aggregate.Of(ctx, r, f.UserID.CountDistinct()))
		}, plain("COUNT(DISTINCT user_id)")),
		besidePlainEnt(samples, "CountDistinct of amounts", func(ctx context.Context, _ sample) ([]int64, error) {
			return single(aggregate.Of(ctx, r, f.Amount.CountDistinct()))
		}, plain("COUNT(DISTINCT amount)")),
		top("Top users", f.UserID, order.FieldUserID),
		top("Top merchants", f.MerchantID, order.FieldMerchantID),
	}
}

// writes each leave both sides with the same rows.
func (s *shop) writes(samples []sample) []comparison {
	r, newcomer, fresh := s.repo.Order, int64(-1), order.UserID(-1)
	cheap := order.AmountLT(1000)
	return []comparison{
		besidePlainEnt(samples, "UpdateMany of one user",
			func(ctx context.Context, x sample) ([]int64, error) {
				return single(r.ByUser(x.UserID).UpdateMany().AddQuantity(1).Exec(ctx))
			},
			func(ctx context.Context, x sample) ([]int64, error) {
				return single(s.plain.Order.Update().Where(order.UserID(x.UserID)).AddQuantity(1).Save(ctx))
			}),
		besidePlainEnt(samples, "UpdateMany of one row in 100",
			func(ctx context.Context, _ sample) ([]int64, error) {
				return single(r.Where(cheap).UpdateMany().AllShards().AddQuantity(1).Exec(ctx))
			},
			func(ctx context.Context, _ sample) ([]int64, error) {
				return single(s.plain.Order.Update().Where(cheap).AddQuantity(1).Save(ctx))
			}),
		besidePlainEnt(samples, "CreateBulk of 1000, and DeleteMany",
			func(ctx context.Context, _ sample) ([]int64, error) {
				builders := make([]*repo.OrderCreate, 1000)
				for i := range builders {
					builders[i] = r.Create(newcomer).SetAmount(1)
				}
				_, err := r.CreateBulk(ctx, builders...)
				deleted, deleteErr := r.Where(fresh).DeleteMany().Exec(ctx)
				return single(deleted, errors.Join(err, deleteErr))
			},
			func(ctx context.Context, _ sample) ([]int64, error) {
				err := s.plain.Order.MapCreateBulk(make([]int, 1000), func(b *ent.OrderCreate, _ int) { b.SetUserID(newcomer).SetAmount(1) }).Exec(ctx)
				deleted, deleteErr := s.plain.Order.Delete().Where(fresh).Exec(ctx)
				return single(deleted, errors.Join(err, deleteErr))
			}),
		besidePlainEnt(samples, "Tx: read, update, update items",
			func(ctx context.Context, x sample) (answer []int64, err error) {
				err = r.Tx(ctx, x.UserID, func(tx *repo.Tx) error {
					o, err := tx.Order.Get(ctx, x.ID)
					if err != nil {
						return err
					}
					items, err := tx.OrderItem.ByOrder(o.ID).UpdateMany().AddQuantity(1).Exec(ctx)
					answer = []int64{o.ID, int64(items)}
					return errors.Join(err, tx.Order.Update(o.ID).AddQuantity(1).Exec(ctx))
				})
				return answer, err
			},
			func(ctx context.Context, x sample) ([]int64, error) {
				tx, err := s.plain.Tx(ctx)
				if err != nil {
					return nil, err
				}
				o, err := tx.Order.Get(ctx, x.ID)
				if err != nil {
					return nil, errors.Join(err, tx.Rollback())
				}
				items, err := tx.OrderItem.Update().Where(orderitem.OrderID(o.ID)).AddQuantity(1).Save(ctx)
				return []int64{o.ID, int64(items)}, errors.Join(err, tx.Order.UpdateOneID(o.ID).AddQuantity(1).Exec(ctx), tx.Commit())
			}),
		besidePlainEnt(samples, "Upsert of an existing row",
			func(ctx context.Context, x sample) ([]int64, error) {
				o, _, err := r.Create(x.UserID).WithID(x.ID).SetAmount(1).Upsert(ctx, func(u *repo.OrderUpdate) { u.AddQuantity(1) })
				return orderID(o, err)
			},
			func(ctx context.Context, x sample) ([]int64, error) {
				// One statement, as ent's OnConflict sends, and a read for the row.
				const upsert = "INSERT INTO orders (id, user_id, amount, created_at) VALUES (?, ?, 1, ?) ON DUPLICATE KEY UPDATE quantity = quantity + 1"
				if _, err := s.whole.db.ExecContext(ctx, upsert, x.ID, x.UserID, time.Now()); err != nil {
					return nil, err
				}
				return orderID(s.plain.Order.Get(ctx, x.ID))
			}),
		besidePlainEnt(samples, fmt.Sprintf("Update of a broadcast row, %d copies", s.nodes),
			func(ctx context.Context, _ sample) ([]int64, error) {
				return single(1, s.repo.Region.Update(2).AddTaxRate(1).Exec(ctx))
			},
			func(ctx context.Context, _ sample) ([]int64, error) {
				return single(1, s.plain.Region.UpdateOneID(2).AddTaxRate(1).Exec(ctx))
			}),
	}
}
