package routing

import (
	"slices"

	"github.com/entshard/entshard/shardkit/internal/node"
	"github.com/entshard/entshard/shardkit/internal/slot"
	"github.com/entshard/entshard/shardkit/internal/sqltext"
)

// A Pin is the condition that a column holds one of the values. On a key or an ID it selects tables.
type Pin struct {
	Column string
	Values []any
}

// A Plan is a filter over one type, and the only tables where rows can pass it.
type Plan struct {
	*Route
	Targets []Target
	// Pinned says that keys or IDs chose the targets.
	Pinned bool
	// conditions are the filter, less the pins.
	conditions []sqltext.Template
}

// A Target is a table, with its own part of each pin.
type Target struct {
	*Table
	pins []Pin
}

// Plan returns the plan for rows that meet all conditions and pins. The conditions call the type's
// table by alias.
func (r *Route) Plan(alias string, conditions []sqltext.Span, pins ...Pin) *Plan {
	p := &Plan{Route: r}
	for _, condition := range conditions {
		column, values, isList := condition.Values()
		switch {
		case condition.IsFalse():
			p.Pinned = true
			return p
		case isList && (column.Qualifier == "" || column.Qualifier == alias) && r.slotFunc(column.Name) != nil:
			pins = append(slices.Clip(pins), Pin{column.Name, values})
		default:
			p.conditions = append(p.conditions, r.Template(condition))
		}
	}

	var loose []Pin
	for _, pin := range pins {
		if targets, ok := r.split(pin); !ok {
			loose = append(loose, pin)
		} else if p.Pinned {
			p.Targets = intersect(p.Targets, targets)
		} else {
			p.Targets, p.Pinned = targets, true
		}
	}
	if !p.Pinned {
		p.Targets = make([]Target, len(r.Tables))
		for i, table := range r.Tables {
			p.Targets[i].Table = table
		}
	}
	for i := range p.Targets {
		p.Targets[i].pins = append(p.Targets[i].pins, loose...)
	}
	return p
}

func (r *Route) slotFunc(column string) slot.Func {
	switch column {
	case r.Key.Name:
		return r.byKey
	case r.ID.Name:
		return r.byID
	}
	return nil
}

// split deals a pin's values out to their tables, in table order. It reports false if it cannot.
func (r *Route) split(pin Pin) ([]Target, bool) {
	slotOf := r.slotFunc(pin.Column)
	if slotOf == nil {
		return nil, false
	}
	var targets []Target
	for _, value := range pin.Values {
		found, ok := slotOf(value)
		if !ok {
			return nil, false
		}
		if found == slot.None {
			continue
		}
		table := r.Owner(found)
		at, listed := slices.BinarySearchFunc(targets, table, byIndex)
		if !listed {
			targets = slices.Insert(targets, at, Target{table, []Pin{{Column: pin.Column}}})
		}
		own := &targets[at].pins[0]
		own.Values = append(own.Values, value)
	}
	return targets, true
}

func byIndex(target Target, table *Table) int { return target.Index - table.Index }

func intersect(a, b []Target) (both []Target) {
	for _, target := range a {
		if at, listed := slices.BinarySearchFunc(b, target.Table, byIndex); listed {
			both = append(both, Target{target.Table, slices.Concat(target.pins, b[at].pins)})
		}
	}
	return both
}

// Nodes returns the nodes of the targets.
func (p *Plan) Nodes() (nodes node.Nodes) {
	for _, target := range p.Targets {
		if !slices.Contains(nodes, target.Node) {
			nodes = append(nodes, target.Node)
		}
	}
	return nodes
}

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

// WriteFrom writes FROM and the filter for one target. More conditions may follow.
func (p *Plan) WriteFrom(b *sqltext.Builder, target Target) Where {
	return p.writeFilter(Where{b.Write(" FROM ").Write(target.quoted), " WHERE "}, target, target.Sibling)
}

// WriteCondition writes one target's filter for logical tables. More conditions may follow.
func (p *Plan) WriteCondition(b *sqltext.Builder, target Target) Where {
	return p.writeFilter(Where{b: b}, target, sqltext.Quote)
}

func (p *Plan) writeFilter(where Where, target Target, tableName func(string) string) Where {
	for _, pin := range target.pins {
		where.And().In(pin.Column, pin.Values)
	}
	for _, condition := range p.conditions {
		where.And().Write("(").Template(condition, tableName).Write(")")
	}
	return where
}

// PlanAt returns the plan for all rows of the type in a table's shard.
func (r *Route) PlanAt(table *Table) *Plan {
	return &Plan{Route: r, Targets: []Target{{Table: r.Tables[table.Index]}}, Pinned: true}
}

// Template takes the names of sharded tables out of SQL.
func (r *Route) Template(text sqltext.Span) sqltext.Template { return text.Template(r.all.Sharded) }
