// Package order reproduces the database's order in Go: it reads sort keys, compares them, turns
// them into SQL conditions, and stores them in cursors.
package order

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/sqltext"
)

// Kind is how a column's values are read and compared.
type Kind uint8

// The kinds of column.
const (
	// Dynamic values compare by their own type: SQLite's storage classes, or whatever a mock returns.
	Dynamic Kind = iota
	Integer
	Float
	Decimal
	Time
	Text
	Bytes
	Enum
	Unsortable
)

// A Column is a column as the database really has it.
type Column struct {
	Name     string
	Kind     Kind
	Nullable bool
	// Required says that an INSERT must give it a value.
	Required bool
	// Blank says that it is NULL unless an INSERT gives it a value.
	Blank bool
	// Generated says that the database computes it.
	Generated bool
	// Follows says that an UPDATE may change it without naming it.
	Follows bool
	// Position counts from 0, on MySQL.
	Position int
	// Type and Collation are the database's own words.
	Type, Collation string
	// Scale is the number of digits after the point, of a decimal or of a time's seconds.
	Scale int

	// operand, where set, is the expression that stands in the place of the column.
	operand string
	// read and weigh are formats for the expressions that give a Value's two parts. An empty read is
	// the column itself, and an empty weigh means that values compare by themselves.
	read, weigh string
	// space is the weight that a PAD SPACE collation pads the shorter string with.
	space string
	// labels are an enum's values, by position.
	labels []string
	// asText is an enum as the text of its labels.
	asText *Column
	// cutsTime says that the server drops surplus digits of a time, instead of rounding.
	cutsTime bool
}

// A Value is one column of a sort key.
type Value struct {
	// Raw is nil, int64, uint64, float64, time.Time, string or []byte, as a statement can bind it.
	Raw any
	// weight, where set, compares as the database orders Raw.
	weight any
}

// SQL returns the quoted column, or the expression that it stands for.
func (c *Column) SQL() string {
	if c.operand != "" {
		return c.operand
	}
	return sqltext.Quote(c.Name)
}

// Long reports whether the column is of a type whose values may have megabytes.
func (c *Column) Long() bool {
	return slices.ContainsFunc([]string{"text", "blob", "json"}, func(kind string) bool { return strings.HasSuffix(c.Type, kind) })
}

// Read returns the expression that gives the column's value without loss.
func (c *Column) Read() string { return strings.ReplaceAll(cmp.Or(c.read, "%s"), "%s", c.SQL()) }

// expressions returns the SQL that reads a Value: one expression, or two where it has a weight.
func (c *Column) expressions() []string {
	if c.weigh == "" {
		return []string{c.Read()}
	}
	return []string{c.Read(), strings.ReplaceAll(c.weigh, "%s", c.SQL())}
}

// Computed returns a column for an expression, whose values come as the driver gives them.
func Computed(expression string) *Column { return &Column{Name: expression, operand: expression} }

// Extreme returns a column for the MIN or MAX of this one. That of an enum is by label, as MySQL
// documents it; left to itself, MariaDB goes by position when it uses an index.
func (c *Column) Extreme(function string) *Column {
	if c.asText != nil {
		return c.asText.As(function + "(CONCAT(" + c.SQL() + "))")
	}
	return c.As(function + "(" + c.SQL() + ")")
}

// WeighsAnExpression reports whether the server is asked for the weight of more than a plain column.
func (c *Column) WeighsAnExpression() bool { return c.weigh != "" && c.operand != "" }

// As returns the column with an expression in its place.
func (c *Column) As(expression string) *Column {
	other := *c
	other.operand = expression
	return &other
}

// Identity returns a comparable value that is the same for values that the database holds equal.
func (c *Column) Identity(v Value) any {
	identity := v.Raw
	if c.weigh != "" && identity != nil {
		identity = v.weight
	}
	switch value := identity.(type) {
	case []byte:
		return [1]string{string(value)}
	case string:
		if c.space != "" {
			return c.unpadded(value)
		}
	}
	return identity
}

// ForScan returns a value as the driver would hand it to an sql.Scanner.
func (c *Column) ForScan(v Value) any {
	text, isText := v.Raw.(string)
	switch {
	case isText && c.Kind != Dynamic:
		return []byte(text)
	case isText && slices.Contains([]string{"date", "datetime", "timestamp"}, c.Type):
		if t, err := time.Parse(sqliteTime, text); err == nil {
			return t.UTC()
		}
	}
	return v.Raw
}

const sqliteTime = "2006-01-02 15:04:05.999999999-07:00"

// Bindable turns what the driver scanned into what can be bound to compare with the column.
func (c *Column) Bindable(scanned any) any {
	b, isBytes := scanned.([]byte)
	switch {
	case !isBytes || c.Kind == Bytes || c.Kind == Dynamic:
		return scanned
	case c.Kind == Integer:
		if n, err := strconv.ParseUint(string(b), 10, 64); err == nil {
			return n
		}
	}
	return string(b)
}

// settle brings a scanned value to its stated form.
func (c *Column) settle(v *Value) error {
	if b, ok := v.weight.([]byte); ok {
		v.weight = string(b)
	}
	v.Raw = c.Bindable(v.Raw)
	size := 0
	switch raw := v.Raw.(type) {
	case string:
		size = len(raw)
	case []byte:
		size = len(raw)
	}
	if size > shardkit.MaxSortValue {
		return fmt.Errorf("%w: %s has %d bytes in one row, and values are merged across tables only up to %d", shardkit.ErrUnsupported, c.Name, size, shardkit.MaxSortValue)
	}
	return nil
}

// bound returns what stands for a value in conditions and cursors.
func (c *Column) bound(v Value) any {
	if label, ok := v.Raw.(string); ok && c.Kind == Enum && !slices.Contains(c.labels, label) {
		// The label was added after this process read the column. Its position serves as well.
		return v.weight
	}
	return v.Raw
}

var decimalText = regexp.MustCompile(`^-?\d{1,65}(\.\d{1,38})?$`)

// Verbatim returns the column as it is best copied to an equal one: a time as text, which may be no valid date.
func (c *Column) Verbatim() *Column {
	other := *c
	switch {
	case c.Kind == Time:
		other.Kind, other.read = Text, "CAST(%s AS CHAR)"
	case c.Kind == Unsortable && c.Collation == "" && !slices.Contains([]string{"json", "uuid", "inet4", "inet6"}, c.Type):
		other.Kind = Bytes
	}
	return &other
}

// OrdersLike reports whether the values of two columns can be merged.
func (c *Column) OrdersLike(other *Column) bool {
	return c.Kind == other.Kind && c.Scale == other.Scale && c.Collation == other.Collation && slices.Equal(c.labels, other.labels)
}
