package sqltext

import (
	"fmt"
	"strings"
	"testing"

	"entgo.io/ent/dialect"
	"github.com/stretchr/testify/require"
)

// lex numbers the parameters from 1, and reads ~ as a backquote.
func lex(sql string) Span {
	args := make([]any, strings.Count(sql, "?"))
	for i := range args {
		args[i] = i + 1
	}
	return Lex(dialect.MySQL, strings.ReplaceAll(sql, "~", "`"), args)
}

func TestOnlyConditionsThatEveryRowMeetsAreLists(t *testing.T) {
	for where, want := range map[string]string{
		"~t~.~k~ = ?": "{t k}[1]",
		"(a > ? AND k IN (?, ?)) AND (b = ? OR c = ?) ORDER BY a": "{ k}[2 3]",
		"((k = ?)) AND x = 'a OR ''b'' ?' and j = ? FOR UPDATE":   "{ k}[1]{ j}[2]",
		"a = ? OR b = ? AND k = ?":                                "",
		"(a = ?) OR (k = ?)":                                      "",
		"a = ? || b = ? AND k = ?":                                "",
		"a = ? XOR b = ? AND k = ?":                               "",
		"a BETWEEN ? AND k = ?":                                   "",
		"CASE WHEN a AND k = ? AND b THEN 0 ELSE 1 END":           "",
		"NOT (k = ?)":                                             "",
		"NOT k = ?":                                               "",
		"k = ? + 1":                                               "",
		"k = ? IS NOT TRUE":                                       "",
		"k NOT IN (?)":                                            "",
		"k IN (?, j)":                                             "",
		"k IN (SELECT ?)":                                         "",
		"k >= ?":                                                  "",
		"(SELECT 1 FROM u WHERE a AND k = ?)":                     "",
		"EXISTS (SELECT 1 FROM u WHERE k = ?)":                    "",
		"k = ? UNION SELECT 1 FROM t":                             "",
		`a = 'x\' AND k = ? AND ' /* AND k = ? */`:                "",
		"a -- AND k = ?\n # AND k = ?":                            "",
	} {
		got := ""
		for _, condition := range lex("SELECT 1 FROM t WHERE " + where).Where() {
			if column, values, ok := condition.Values(); ok {
				got += fmt.Sprintf("%v%v", column, values)
			}
		}
		require.Equal(t, want, got, where)
	}
}

func TestTemplateRenamesTablesAndNothingElse(t *testing.T) {
	for _, want := range []string{
		"SELECT <~t~>.~t~, ~t~, COUNT(*) AS ~t~ FROM <~t~> WHERE ~t~ = 'FROM t' ORDER BY a, ~t~",
		"SELECT EXTRACT(YEAR FROM t), IF(a, t, b) FROM u, <t> JOIN <t> AS x ON x.t = <t>.a",
		"SELECT 1 FROM u WHERE EXISTS (SELECT 1 FROM <~t~> AS ~e~ WHERE TRIM(a FROM t)) FOR UPDATE",
		"INSERT INTO <~t~> (~a~, ~t~) VALUES (?, ?) ON DUPLICATE KEY UPDATE ~t~ = <~t~>.~t~",
		"UPDATE <~t~> SET ~a~ = ?, ~t~ = COALESCE(<~t~>.~t~, 0) + ?",
		"delete from <t> where <t>.a = ?",
	} {
		text := lex(strings.NewReplacer("<", "", ">", "").Replace(want))
		got := NewBuilder(0).Template(text.Template(func(name string) bool { return name == "t" }), func(string) string { return "T" })
		require.Equal(t, strings.NewReplacer("<~t~>", "T", "<t>", "T", "~", "`").Replace(want), got.String())
		require.Len(t, got.Args, strings.Count(want, "?"))
	}
}

func TestLinks(t *testing.T) {
	for subquery, linked := range map[string]bool{
		"SELECT 1 FROM c WHERE p.id = c.p":                       true,
		"SELECT 1 FROM c WHERE (p.id = c.p AND a) AND (b OR d)":  true,
		"SELECT 1 FROM c WHERE p.id = c.p OR a":                  false,
		"SELECT 1 FROM c WHERE p.id = c.p + 1":                   false,
		"SELECT 1 FROM c WHERE p.id = c.p AND a UNION SELECT 1 ": false,
		"SELECT 1 FROM c": false,
	} {
		refs := lex("SELECT 1 FROM p WHERE EXISTS (" + subquery + ") OR x").Tables()
		require.Len(t, refs, 2)
		require.Equal(t, linked, refs[1].Link == [2]ColumnRef{{"p", "id"}, {"c", "p"}}, subquery)
	}
}

func TestSelect(t *testing.T) {
	sel, obstacle := lex("SELECT DISTINCT t.a, ~b~ FROM t WHERE x IN (SELECT 1 FROM u ORDER BY 1 LIMIT 9) ORDER BY t.a DESC, b LIMIT 3 OFFSET 4 FOR UPDATE").Select()
	require.Empty(t, obstacle)
	require.Equal(t, Select{Columns: []string{"a", "b"}, Distinct: true, Order: []OrderTerm{{"a", true}, {"b", false}}, Limit: 3, Offset: 4, Lock: "FOR UPDATE"}, sel)
	sel, _ = lex("SELECT COUNT(DISTINCT t.id) FROM t").Select()
	require.Equal(t, Select{Columns: []string{"id"}, Distinct: true, Count: true, Limit: -1}, sel)

	for sql, want := range map[string]string{
		"SELECT SUM(a) FROM t":               "a computed column",
		"SELECT COUNT(a), COUNT(b) FROM t":   "a computed column",
		"SELECT a FROM t GROUP BY a":         "grouping",
		"SELECT a FROM t JOIN u ON x":        "a join or a table alias",
		"SELECT a FROM (SELECT 1) AS t":      "a union or a derived table",
		"SELECT a FROM t ORDER BY a IS NULL": "an order by an expression",
		"SELECT a FROM t ORDER BY RAND()":    "an order by an expression",
		"SELECT a FROM t LIMIT 1, 2":         "the clause , 2",
	} {
		_, obstacle := lex(sql).Select()
		require.Equal(t, want, obstacle, sql)
	}
}

func FuzzLex(f *testing.F) {
	f.Add("SELECT COUNT(a) FROM `t` AS u WHERE (k IN (?, ?) AND 'x') ORDER BY a LIMIT 1")
	f.Add("UPDATE t SET a = ?, WHERE ) ( '")
	f.Fuzz(func(t *testing.T, sql string) {
		text := Lex(dialect.MySQL, sql, make([]any, 3))
		for _, condition := range text.Where() {
			condition.Values()
		}
		text.Tables()
		text.Select()
		text.Assigned()
		same := NewBuilder(0).Template(text.Template(func(string) bool { return false }), nil)
		require.Equal(t, text.String(), same.String())
	})
}
