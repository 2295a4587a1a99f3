package order

import (
	"slices"
	"strconv"

	"github.com/entshard/entshard/shardkit/internal/sqltext"
)

// A Gap is a place between rows: just after a key, or just before it. The zero Gap is before all rows.
type Gap struct {
	Key    Key
	Before bool
}

// WriteAfter writes the condition for rows after the gap, which must have a key.
//
// It has the form a < ? OR (a = ? AND b < ?), because MySQL reads no index range for (a, b) < (?, ?).
func (s *Sort) WriteAfter(b *sqltext.Builder, gap Gap) {
	if first := s.terms[0]; first.Kind == Dynamic && len(s.terms) > 1 {
		// SQLite finds its index range only in a bound that stands outside the OR.
		first.writeBeyond(b.Write("("), gap.Key[0].Raw, true)
		b.Write(") AND ")
	}
	last := len(s.terms) - 1
	for i, t := range s.terms {
		t.writeBeyond(b.Write("("), gap.Key[i].Raw, i == last && gap.Before)
		if i < last {
			t.WriteEqual(b.Write(" OR "), gap.Key[i].Raw)
			b.Write(" AND ")
		}
	}
	for range s.terms {
		b.Write(")")
	}
}

// WriteEqual writes the condition that the column holds a Value's Raw, which may be NULL.
func (c *Column) WriteEqual(b *sqltext.Builder, raw any) {
	if raw == nil {
		b.Ident(c.Name).Write(" IS NULL")
		return
	}
	c.writeComparison(b, " = ", raw)
}

// writeBeyond writes the condition that the column comes after raw in the term's direction.
func (t term) writeBeyond(b *sqltext.Builder, raw any, orEqual bool) {
	label, isLabel := raw.(string)
	switch {
	case raw == nil && t.desc && orEqual:
		t.WriteEqual(b, nil)
	case raw == nil && t.desc:
		b.Write("FALSE")
	case raw == nil && orEqual:
		b.Write("TRUE")
	case raw == nil:
		b.Ident(t.Name).Write(" IS NOT NULL")
	case t.Kind == Enum && isLabel:
		t.writeLabelsBeyond(b, label, orEqual)
	default:
		operator := " >"
		if t.desc {
			operator = " <"
		}
		if orEqual {
			operator += "="
		}
		t.writeComparison(b, operator+" ", raw)
	}
	if raw != nil && t.desc && t.Nullable {
		t.WriteEqual(b.Write(" OR "), nil)
	}
}

// writeLabelsBeyond lists labels, because MySQL sorts an enum by position but compares it as text.
func (t term) writeLabelsBeyond(b *sqltext.Builder, label string, orEqual bool) {
	leading := slices.Index(t.labels, label)
	if t.desc == orEqual {
		leading++
	}
	labels := make([]any, leading)
	for i := range labels {
		labels[i] = t.labels[i]
	}
	switch {
	case t.desc:
		b.In(t.Name, labels)
	case leading == 0:
		b.Ident(t.Name).Write(" IS NOT NULL")
	default:
		b.Write("NOT ").In(t.Name, labels)
	}
}

func (c *Column) writeComparison(b *sqltext.Builder, operator string, raw any) {
	b.Ident(c.Name)
	if _, position := raw.(int64); position && c.Kind == Enum {
		b.Write(" + 0")
	}
	if b.Write(operator); c.Kind == Decimal {
		// Against a string, a decimal would be compared as a float.
		b.Write("CAST(").Arg(raw).Write(" AS DECIMAL(65, " + strconv.Itoa(c.Scale) + "))")
	} else {
		b.Arg(raw)
	}
}
