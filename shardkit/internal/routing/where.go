package routing

import (
	"github.com/entshard/entshard/shardkit/internal/sqltext"
)

// A Where writes conditions, one after another.
type Where struct {
	b *sqltext.Builder
	// next goes before the next condition.
	next string
}

// And starts a condition.
func (w *Where) And() *sqltext.Builder {
	w.b.Write(w.next)
	w.next = " AND "
	return w.b
}

// WriteFrom writes FROM, any Hint and the filter for one target. More conditions may follow.
func (p *Plan) WriteFrom(b *sqltext.Builder, target Target, hint string) Where {
	if p.byID {
		hint = " FORCE INDEX (PRIMARY)"
	}
	if b.Write(" FROM ").Write(target.quoted).Write(hint); p.copies {
		return p.writeFilter(Where{b, " WHERE "}, target, func(string) string { return target.quoted })
	}
	return p.writeFilter(Where{b, " WHERE "}, target, target.Sibling)
}

// WriteCondition writes one target's filter for logical tables. More conditions may follow.
func (p *Plan) WriteCondition(b *sqltext.Builder, target Target) Where {
	return p.writeFilter(Where{b: b}, target, sqltext.Quote)
}

func (p *Plan) writeFilter(where Where, target Target, tableName func(string) string) Where {
	for _, pin := range target.pins {
		where.And().In(pin.Column, pin.Values)
	}
	if target.only != "" {
		where.And().Write(target.only)
	}
	for _, condition := range p.conditions {
		if !target.bare {
			where.And().Write("(").Template(condition, tableName).Write(")")
		}
	}
	return where
}

// Args returns the number of values that the filters of all targets bind.
func (p *Plan) Args() (n int) {
	for _, target := range p.Targets {
		for _, pin := range target.pins {
			n += len(pin.Values)
		}
	}
	for _, condition := range p.conditions {
		n += condition.Args() * len(p.Targets)
	}
	return n
}
