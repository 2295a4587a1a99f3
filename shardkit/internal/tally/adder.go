package tally

import (
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/order"
)

// An adder reads one table's sum of a column without loss.
type adder struct {
	// parts are the expressions to select, and add adds their values, over count rows, to a total.
	parts []string
	add   func(total *big.Rat, parts []order.Value, count int64) error
	// exact is one expression that orders groups as their sums do, if there is one.
	exact string
}

func adderFor(c *order.Column, q Query, mysql bool) (adder, error) {
	sum := "SUM(" + c.SQL() + ")"
	switch {
	case c.Kind == order.Float, !mysql && !q.Decimal && c.Type != "integer":
		return floatAdder(c), nil
	case !mysql:
		return scaledAdder(c, q), nil
	case c.Kind != order.Integer && c.Kind != order.Decimal && c.Kind != order.Dynamic:
		return adder{}, fmt.Errorf("%w: the column %s is of type %s, which has no sum", shardkit.ErrUnsupported, c.Name, c.Type)
	}
	// MySQL sums integers and decimals as decimals of up to 65 digits.
	return adder{parts: []string{sum}, exact: sum, add: func(total *big.Rat, parts []order.Value, _ int64) error {
		total.Add(total, number(parts[0]))
		return nil
	}}, nil
}

func errOverflow(c *order.Column) error {
	return fmt.Errorf("%w: the values of %s are too large for the database to sum", shardkit.ErrOverflow, c.Name)
}

// floatAdder also reads the largest magnitude, because MySQL gives 0 for a sum that overflows.
func floatAdder(c *order.Column) adder {
	sum := "SUM(" + c.Read() + ")"
	return adder{parts: []string{sum, "MAX(ABS(" + c.Read() + "))"}, exact: sum, add: func(total *big.Rat, parts []order.Value, count int64) error {
		if largest, _ := parts[1].Raw.(float64); math.IsInf(largest*float64(count), 0) {
			return errOverflow(c)
		}
		total.Add(total, number(parts[0]))
		return nil
	}}
}

// scaledAdder is for SQLite, which sums integers in 64 bits and keeps decimals as floats. It sums the
// high and the low half of each value apart, a decimal in units of its last digit.
func scaledAdder(c *order.Column, q Query) adder {
	units, tooLarge := c.SQL(), "0"
	if q.Decimal {
		scaled := "ROUND(" + c.SQL() + " * 1e" + strconv.Itoa(q.Scale) + ")"
		units, tooLarge = "CAST("+scaled+" AS INTEGER)", "MAX(ABS("+scaled+")) >= 9e18"
	}
	unit := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(q.Scale)), nil))
	parts := []string{"SUM(" + units + " >> 32)", "SUM(" + units + " & 4294967295)", tooLarge}
	return adder{parts: parts, add: func(total *big.Rat, parts []order.Value, _ int64) error {
		if parts[2].Raw != int64(0) {
			return errOverflow(c)
		}
		sum := number(parts[0])
		sum.Mul(sum, big.NewRat(1<<32, 1)).Add(sum, number(parts[1]))
		total.Add(total, sum.Quo(sum, unit))
		return nil
	}}
}

func number(v order.Value) *big.Rat {
	n := new(big.Rat)
	switch raw := v.Raw.(type) {
	case int64:
		n.SetInt64(raw)
	case float64:
		n.SetFloat64(raw)
	case []byte:
		n.SetString(string(raw))
	case string:
		n.SetString(raw)
	}
	return n
}
