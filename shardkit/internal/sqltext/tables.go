package sqltext

// A TableRef is a place where a statement reads or writes a table.
type TableRef struct {
	Name string
	// Alias is what qualifies the table's columns: its name, unless it has an AS.
	Alias string
	// Link is the equality of two columns that opens the WHERE clause following the table, as in
	// the subqueries of ent's edge predicates. It is zero unless it holds for every row matched.
	Link [2]ColumnRef
}

// Tables returns the span's table references, in the order of the text.
func (s Span) Tables() (refs []TableRef) {
	s.eachTable(func(i int) {
		ref, rest := TableRef{Name: s.name(i), Alias: s.name(i)}, s.from(i+1)
		if rest.is(0, ".") {
			ref.Name += "." + rest.name(1)
		}
		if rest.is(0, "AS") {
			ref.Alias, rest = rest.name(1), rest.from(2)
		}
		if rest.is(0, "WHERE") {
			ref.Link = rest.from(1).untilClosed().link()
		}
		refs = append(refs, ref)
	})
	return refs
}

// eachTable calls visit with the index of each token that names a table to read or write.
func (s Span) eachTable(visit func(i int)) {
	// One entry per open parenthesis: FROM also stands in EXTRACT(… FROM …), and commas everywhere.
	type scope struct{ query, fromList bool }
	scopes := make([]scope, 1, 8)
	for i, t := range s.tokens {
		if t.kind != word && t.kind != symbol {
			continue
		}
		top, table := &scopes[len(scopes)-1], false
		switch {
		case s.is(i, "("):
			scopes = append(scopes, scope{})
		case s.is(i, ")") && len(scopes) > 1:
			scopes = scopes[:len(scopes)-1]
		case s.is(i, "SELECT", "DELETE"):
			*top = scope{query: true}
		case s.is(i, "FROM") && top.query, s.is(i, "UPDATE") && t.start == 0:
			top.fromList, table = true, true
		case s.is(i, "JOIN", "STRAIGHT_JOIN", "INTO"), s.is(i, ",") && top.fromList:
			table = true
		case s.is(i, "WHERE", "GROUP", "ORDER", "HAVING", "LIMIT", "WINDOW", "SET"):
			top.fromList = false
		}
		// A name before a parenthesis is a table function, except in an INSERT.
		if table && s.name(i+1) != "" && (s.is(i, "INTO") || !s.is(i+2, "(")) {
			visit(i + 1)
		}
	}
}

// untilClosed cuts the span where the parenthesis around its start closes.
func (s Span) untilClosed() Span {
	for i, t := range s.tokens {
		if t.depth < s.tokens[0].depth {
			return s.slice(0, i)
		}
	}
	return s
}

func (s Span) link() (link [2]ColumnRef) {
	conditions := s.conjuncts()
	if len(conditions) == 0 || s.has(setOperators...) {
		return link
	}
	left, rest := conditions[0].column()
	right, tail := rest.from(1).column()
	if rest.is(0, "=") && tail.Empty() && left.Qualifier != "" && right.Qualifier != "" {
		return [2]ColumnRef{left, right}
	}
	return link
}

// A Template is SQL with the table names taken out.
type Template struct {
	// texts has one more entry than tables: they alternate.
	texts, tables []string
	args          []any
}

// Template takes out the names for which isTable holds, where they name a table or qualify a column.
func (s Span) Template(isTable func(name string) bool) Template {
	if s.Empty() {
		return Template{}
	}
	names := make([]bool, len(s.tokens))
	s.eachTable(func(i int) { names[i] = true })

	t, at := Template{args: s.Args()}, s.tokens[0].start
	for i, token := range s.tokens {
		if (names[i] || s.is(i+1, ".") && !s.is(i-1, ".")) && isTable(s.name(i)) {
			t.texts, t.tables = append(t.texts, s.sql[at:token.start]), append(t.tables, s.name(i))
			at = token.end
		}
	}
	t.texts = append(t.texts, s.sql[at:s.tokens[len(s.tokens)-1].end])
	return t
}

// Args returns the number of values that it binds.
func (t Template) Args() int { return len(t.args) }
