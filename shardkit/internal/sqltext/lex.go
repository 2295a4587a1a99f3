// Package sqltext reads the SQL that ent renders, just far enough to aim it at physical tables and
// to tell which keys it is confined to. What it does not recognise it reports as such, and callers
// then read more tables or refuse; it never guesses. Bound values are not part of the text.
package sqltext

import (
	"strings"

	"entgo.io/ent/dialect"
)

type kind uint8

const (
	word    kind = iota // a keyword, a number or a bare name
	quoted              // a `name`
	param               // ?
	literal             // '…' or "…"
	symbol              // one character
)

type token struct {
	kind       kind
	start, end int
	// depth counts the enclosing parentheses; a parenthesis has the depth of what surrounds it.
	depth int
	// arg counts the parameters before the token.
	arg int
}

// A Span is a run of a statement's tokens.
type Span struct {
	sql    string
	args   []any
	tokens []token
}

// Lex splits a statement into tokens.
func Lex(sqlDialect, sql string, args []any) Span {
	s := Span{sql: sql, args: args, tokens: make([]token, 0, len(sql)/4)}
	mysql := sqlDialect == dialect.MySQL
	depth, arg := 0, 0
	for at := 0; at < len(sql); {
		t := token{kind: symbol, start: at, end: at + 1, depth: depth, arg: arg}
		if skip := blankLength(sql[at:], mysql); skip > 0 {
			at += skip
			continue
		}
		switch c := sql[at]; {
		case c == '`':
			t.kind, t.end = quoted, closingQuote(sql, at, false)
		case c == '\'' || c == '"':
			t.kind, t.end = literal, closingQuote(sql, at, mysql)
		case c == '?' && arg < len(args):
			t.kind = param
			arg++
		case c == '(':
			depth++
		case c == ')':
			depth = max(depth-1, 0)
			t.depth = depth
		case inWord(c):
			for t.kind = word; t.end < len(sql) && inWord(sql[t.end]); {
				t.end++
			}
		}
		s.tokens = append(s.tokens, t)
		at = t.end
	}
	return s
}

// blankLength returns the length of the white space or comment that starts the text.
func blankLength(text string, mysql bool) int {
	end := ""
	switch {
	case text[0] <= ' ':
		return 1
	case strings.HasPrefix(text, "/*"):
		end = "*/"
	case mysql && text[0] == '#', strings.HasPrefix(text, "--") && (!mysql || len(text) == 2 || text[2] <= ' '):
		end = "\n"
	default:
		return 0
	}
	_, rest, _ := strings.Cut(text[1:], end)
	return len(text) - len(rest)
}

func closingQuote(sql string, open int, backslashEscapes bool) int {
	for at := open + 1; at < len(sql); at++ {
		switch {
		case backslashEscapes && sql[at] == '\\':
			at++
		case sql[at] != sql[open]:
		case at+1 < len(sql) && sql[at+1] == sql[open]:
			at++
		default:
			return at + 1
		}
	}
	return len(sql)
}

func inWord(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

// Quote returns a name as a quoted identifier.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Empty reports whether the span has no tokens.
func (s Span) Empty() bool { return len(s.tokens) == 0 }

// String returns the span's text.
func (s Span) String() string {
	if s.Empty() {
		return ""
	}
	return s.sql[s.tokens[0].start:s.tokens[len(s.tokens)-1].end]
}

// Args returns the values of the span's parameters.
func (s Span) Args() []any {
	if s.Empty() {
		return nil
	}
	last := s.tokens[len(s.tokens)-1]
	if last.kind == param {
		last.arg++
	}
	return s.args[s.tokens[0].arg:last.arg]
}

func (s Span) slice(from, to int) Span {
	s.tokens = s.tokens[from:to]
	return s
}

func (s Span) from(i int) Span { return s.slice(min(i, len(s.tokens)), len(s.tokens)) }

// is reports whether token i exists and is one of these keywords or symbols.
func (s Span) is(i int, texts ...string) bool {
	if i < 0 || i >= len(s.tokens) {
		return false
	}
	t := s.tokens[i]
	for _, text := range texts {
		if t.end-t.start == len(text) && strings.EqualFold(s.sql[t.start:t.end], text) {
			return true
		}
	}
	return false
}

// name returns token i as a name, or "" if it cannot be one.
func (s Span) name(i int) string {
	if i < 0 || i >= len(s.tokens) {
		return ""
	}
	switch t := s.tokens[i]; {
	case t.kind == word && (s.sql[t.start] < '0' || s.sql[t.start] > '9'):
		return s.sql[t.start:t.end]
	case t.kind == quoted && t.end-t.start > 2:
		return s.sql[t.start+1 : t.end-1]
	}
	return ""
}

// find returns the first token outside parentheses that is one of the texts, or the span's length.
func (s Span) find(texts ...string) int {
	for i, t := range s.tokens {
		if t.depth == s.tokens[0].depth && s.is(i, texts...) {
			return i
		}
	}
	return len(s.tokens)
}

func (s Span) has(texts ...string) bool { return s.find(texts...) < len(s.tokens) }

// split cuts the span at each separator outside parentheses.
func (s Span) split(separator string) (parts []Span) {
	for !s.Empty() {
		i := s.find(separator)
		parts = append(parts, s.slice(0, i))
		s = s.from(i + 1)
	}
	return parts
}

// A ColumnRef is a column's name, with the table or alias that qualifies it, if any.
type ColumnRef struct{ Qualifier, Name string }

// column reads `c` or `t`.`c` from the start of the span, and returns what follows.
func (s Span) column() (ref ColumnRef, rest Span) {
	if s.is(1, ".") {
		return ColumnRef{s.name(0), s.name(2)}, s.from(3)
	}
	return ColumnRef{Name: s.name(0)}, s.from(1)
}
