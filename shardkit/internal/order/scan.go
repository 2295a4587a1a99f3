package order

import (
	"bytes"
	"database/sql"
	"slices"
	"strings"

	"github.com/entshard/entshard/shardkit/internal/sqltext"
)

// A Projection is a select list: a caller's columns, followed by what else a key needs.
type Projection struct {
	// List is the SQL.
	List    string
	columns []*Column
	// shared has, per key column, its index among the caller's columns, or -1 if it is read apart.
	shared []int
}

// Project returns the select list that reads these columns and the sort's key. A nil sort has no key.
func (s *Sort) Project(selected []string) *Projection {
	var key []*Column
	if s != nil {
		key = s.Columns()
	}
	return Project(selected, key)
}

// Project returns the select list that reads the selected columns, and a Key of the key columns.
func Project(selected []string, key []*Column) *Projection {
	p := &Projection{columns: key}
	list := sqltext.NewBuilder(20 * (len(selected) + len(key)))
	for _, name := range selected {
		list.Write(", ").Ident(name)
	}
	for _, c := range key {
		expressions, shared := c.expressions(), -1
		if c.read == "" {
			shared = slices.Index(selected, c.Name)
		}
		if p.shared = append(p.shared, shared); shared >= 0 {
			expressions = expressions[1:]
		}
		for _, expression := range expressions {
			list.Write(", ").Write(expression)
		}
	}
	p.List = strings.TrimPrefix(list.String(), ", ")
	return p
}

// A Scanner reads the rows of one statement.
type Scanner struct {
	*Projection
	dests []any
	tees  []tee
}

// Scanner returns a scanner for one statement.
func (p *Projection) Scanner() *Scanner {
	return &Scanner{Projection: p, tees: make([]tee, len(p.columns))}
}

// Scan reads a row: a leading column into lead if that is not nil, the caller's columns into values,
// which are sql.Scanners or *[]byte, and the rest into the key.
func (s *Scanner) Scan(rows *sql.Rows, lead any, values []any) (Key, error) {
	if s.dests = slices.Grow(s.dests[:0], 1+len(values)+2*len(s.columns)); lead != nil {
		s.dests = append(s.dests, lead)
	}
	first := len(s.dests)
	s.dests = append(s.dests, values...)
	key := make(Key, len(s.columns))
	for i, c := range s.columns {
		if at := s.shared[i]; at < 0 {
			s.dests = append(s.dests, &key[i].Raw)
		} else {
			s.tees[i] = tee{dest: s.dests[first+at], raw: &key[i].Raw}
			s.dests[first+at] = &s.tees[i]
		}
		if c.weigh != "" {
			s.dests = append(s.dests, &key[i].weight)
		}
	}
	if err := rows.Scan(s.dests...); err != nil {
		return nil, err
	}
	for i, c := range s.columns {
		if err := c.settle(&key[i]); err != nil {
			return nil, err
		}
	}
	return key, nil
}

// A tee scans one column into both the caller's destination and a key.
type tee struct {
	dest any
	raw  *any
}

func (t *tee) Scan(src any) error {
	*t.raw = src
	if b, ok := src.([]byte); ok {
		*t.raw = bytes.Clone(b)
	}
	if dest, ok := t.dest.(*[]byte); ok {
		var value sql.Null[[]byte]
		err := value.Scan(src)
		*dest = value.V
		return err
	}
	return t.dest.(sql.Scanner).Scan(src)
}
