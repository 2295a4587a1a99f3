// Package aggregate computes counts, sums, extremes and averages of a view across its shards, with
// one statement per node. The fields come from the generated package:
//
//	f := repo.OrderFields
//	total, err := aggregate.Of(ctx, paid, f.Amount.Sum())
//	best, err := aggregate.Top(ctx, paid, f.MerchantID, f.Amount.Sum(), 10)
package aggregate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/tally"
	"github.com/entshard/entshard/shardkit/repokit"
)

// A View is a generated view or repository of the entities E.
type View[E any] interface {
	Tally() repokit.Tally[E]
}

// A Grouping is a field of the entities E, of Go type K.
type Grouping[E, K any] interface {
	field() Field[E, K]
}

// A Group is the result for the rows with one value of a field.
type Group[K, R any] struct {
	// Key is one of the spellings in the rows, where a collation holds several equal.
	Key K
	// Null marks the group of the rows in which the field is NULL.
	Null  bool
	Value R
}

// Of returns the measure of all rows of the view.
func Of[E, R any](ctx context.Context, view View[E], measure Measure[E, R]) (result R, err error) {
	groups, err := view.Tally().Run(ctx, measure.query)
	if err != nil {
		return result, err
	}
	return measure.result(groups[0])
}

// By returns the measure for each value of a field, in the order of those values.
func By[E, K, R any](ctx context.Context, view View[E], by Grouping[E, K], measure Measure[E, R]) ([]Group[K, R], error) {
	return grouped(ctx, view, by, measure, 0)
}

// Top returns the n groups with the greatest measure, greatest first. Ties go by the field's order,
// and groups with only NULLs to measure come last.
func Top[E, K, R any](ctx context.Context, view View[E], by Grouping[E, K], measure Measure[E, R], n int) ([]Group[K, R], error) {
	if n < 1 || n > shardkit.MaxPageSize {
		return nil, fmt.Errorf("%w: the top %d groups; give 1 to %d", shardkit.ErrInvalidArgument, n, shardkit.MaxPageSize)
	}
	return grouped(ctx, view, by, measure, n)
}

func grouped[E, K, R any](ctx context.Context, view View[E], by Grouping[E, K], measure Measure[E, R], top int) ([]Group[K, R], error) {
	query := measure.query
	query.By, query.Top = by.field().column, top
	found, err := view.Tally().Run(ctx, query)
	if err != nil {
		return nil, err
	}
	groups := make([]Group[K, R], len(found))
	for i, g := range found {
		key, keyErr := scan[K](g.Key)
		value, err := measure.result(g)
		if err := errors.Join(keyErr, err); err != nil {
			return nil, err
		}
		groups[i] = Group[K, R]{Key: key.V, Null: !key.Valid, Value: value}
	}
	return groups, nil
}

// A Measure is a function of a field of the entities E, with a result of type R.
type Measure[E, R any] struct {
	query  tally.Query
	result func(*tally.Group) (R, error)
}

// scan converts what a driver gives to a field's Go type.
func scan[V any](raw any) (value sql.Null[V], err error) {
	if n, isInt := raw.(int64); isInt && reflect.TypeFor[V]().Kind() == reflect.Bool {
		raw = n != 0 // database/sql converts a number only to bool itself, not to a named one
	}
	err = value.Scan(raw)
	return value, err
}
