package order

import (
	"bytes"
	"cmp"
	"strings"
	"time"
)

// Compare orders two values as the database does, ascending. NULL comes first.
func (c *Column) Compare(a, b Value) int {
	x, y := a.Raw, b.Raw
	if c.weigh != "" && x != nil && y != nil {
		x, y = a.weight, b.weight
	}
	switch x := x.(type) {
	case int64:
		if y, ok := y.(int64); ok {
			return cmp.Compare(x, y)
		}
	case time.Time:
		if y, ok := y.(time.Time); ok {
			return x.Compare(y)
		}
	case string:
		if y, ok := y.(string); ok && c.Kind == Decimal {
			return compareDecimals(x, y)
		} else if ok {
			return comparePadded(x, y, c.space)
		}
	case []byte:
		if y, ok := y.([]byte); ok {
			return bytes.Compare(x, y)
		}
	case uint64:
		if y, ok := y.(uint64); ok {
			return cmp.Compare(x, y)
		}
	}
	xClass, xNumber := class(x)
	yClass, yNumber := class(y)
	return cmp.Or(cmp.Compare(xClass, yClass), cmp.Compare(xNumber, yNumber))
}

// class ranks values of different types as SQLite does. A uint64 is above every int64, because the
// driver returns one only past that range.
func class(v any) (class int, number float64) {
	switch v := v.(type) {
	case nil:
		return 0, 0
	case int64:
		return 1, float64(v)
	case float64:
		return 1, v
	case uint64:
		return 2, 0
	case string:
		return 3, 0
	}
	return 4, 0
}

// comparePadded compares as if the shorter string went on with spaces.
func comparePadded(a, b, space string) int {
	if space == "" {
		return strings.Compare(a, b)
	}
	if len(a) < len(b) {
		return -comparePadded(b, a, space)
	}
	order := strings.Compare(a[:len(b)], b)
	for rest := a[len(b):]; order == 0 && rest != ""; rest = rest[min(len(space), len(rest)):] {
		order = strings.Compare(rest[:min(len(space), len(rest))], space)
	}
	return order
}

// compareDecimals compares two decimals that are written with the same scale.
func compareDecimals(a, b string) int {
	aNegative, bNegative := strings.HasPrefix(a, "-"), strings.HasPrefix(b, "-")
	switch {
	case aNegative && bNegative:
		return compareDecimals(b[1:], a[1:])
	case aNegative:
		return -1
	case bNegative:
		return 1
	}
	a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
