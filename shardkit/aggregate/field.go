package aggregate

import (
	"database/sql"
	"fmt"
	"math"
	"math/big"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/tally"
)

// A Field is a field of the entities E, of Go type V. Its measures pass over NULL.
type Field[E, V any] struct{ column string }

// NewField is called by generated code.
func NewField[E, V any](column string) Field[E, V] { return Field[E, V]{column} }

func (f Field[E, V]) field() Field[E, V] { return f } //nolint:unused // it implements Grouping

// Count is the number of rows in which the field has a value. That of the ID counts all rows.
func (f Field[E, V]) Count() Measure[E, int] { return f.count(tally.Count) }

// CountDistinct is the number of different values, under the column's collation.
func (f Field[E, V]) CountDistinct() Measure[E, int] { return f.count(tally.Distinct) }

func (f Field[E, V]) count(function tally.Function) Measure[E, int] {
	return Measure[E, int]{tally.Query{Function: function, Column: f.column}, func(g *tally.Group) (int, error) { return int(g.Count), nil }}
}

// Min is the least value. With none it is not Valid.
func (f Field[E, V]) Min() Measure[E, sql.Null[V]] { return f.extreme(tally.Min) }

// Max is the greatest value. With none it is not Valid.
func (f Field[E, V]) Max() Measure[E, sql.Null[V]] { return f.extreme(tally.Max) }

func (f Field[E, V]) extreme(function tally.Function) Measure[E, sql.Null[V]] {
	return Measure[E, sql.Null[V]]{tally.Query{Function: function, Column: f.column}, func(g *tally.Group) (sql.Null[V], error) { return scan[V](g.Extreme) }}
}

// A Number is a field that also has a sum, of type S: int64, uint64, float64, or a decimal's own type.
type Number[E, V, S any] struct {
	Field[E, V]
	scale   int
	decimal bool
}

// NewNumber is called by generated code.
func NewNumber[E, V, S any](column string) Number[E, V, S] {
	return Number[E, V, S]{Field: NewField[E, V](column)}
}

// NewDecimal is called by generated code.
func NewDecimal[E, V, S any](column string, scale int) Number[E, V, S] {
	return Number[E, V, S]{NewField[E, V](column), scale, true}
}

func (n Number[E, V, S]) query(function tally.Function) tally.Query {
	return tally.Query{Function: function, Column: n.column, Scale: n.scale, Decimal: n.decimal}
}

// Sum is the sum, and zero with no values. One that does not fit S is shardkit.ErrOverflow.
func (n Number[E, V, S]) Sum() Measure[E, S] {
	return Measure[E, S]{n.query(tally.Sum), func(g *tally.Group) (S, error) {
		var sum sql.Null[S]
		var exact any = []byte(g.Number.FloatString(n.scale))
		if _, isFloat := any(sum.V).(float64); isFloat {
			if nearest, _ := g.Number.Float64(); !math.IsInf(nearest, 0) {
				exact = nearest
			}
		}
		if err := sum.Scan(exact); err != nil {
			return sum.V, fmt.Errorf("%w: the sum of %s does not fit %T: %w", shardkit.ErrOverflow, n.column, sum.V, err)
		}
		return sum.V, nil
	}}
}

// Avg is the sum over the count, unrounded, and nil with no values.
func (n Number[E, V, S]) Avg() Measure[E, *big.Rat] {
	return Measure[E, *big.Rat]{n.query(tally.Avg), func(g *tally.Group) (*big.Rat, error) { return g.Number, nil }}
}
