package broadcast

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/node"
	"github.com/entshard/entshard/shardkit/internal/order"
	"github.com/entshard/entshard/shardkit/internal/routing"
	"github.com/entshard/entshard/shardkit/internal/sqltext"
)

// The most values, and about the most bytes, in one statement.
const (
	chunk      = 5000
	chunkBytes = 1 << 20
)

// A table is a broadcast table, with the columns that it has right now: a newer release of the
// application may have added some.
type table struct {
	*routing.Route
	columns []*order.Column
}

// A patch replaces rows of a copy.
type patch struct {
	// everything says that the rows replace the whole table, and not only those with the IDs.
	everything bool
	ids        []any
	rows       [][]any
}

func inspect(ctx context.Context, r *routing.Route) (*table, error) {
	t := &table{Route: r}
	columns, err := order.Inspect(ctx, t.home(), r.Table)
	for _, name := range slices.Sorted(maps.Keys(columns)) {
		t.columns = append(t.columns, columns[name])
	}
	return t, err
}

func (t *table) home() *node.Node { return t.Tables[0].Node }

func (t *table) statement(b *sqltext.Builder) node.Statement {
	return node.Statement{SQL: b.String(), Args: b.Args, Tables: t.Tables[0].Traced}
}

func (t *table) lock(ctx context.Context, scope *node.Scope, n *node.Node) (int64, error) {
	if n.MySQL() {
		return version(ctx, scope, n, t.Table, " FOR UPDATE")
	}
	return version(ctx, scope, n, t.Table, "")
}

func (t *table) setVersion(ctx context.Context, scope *node.Scope, n *node.Node, version int64) error {
	_, err := scope.Exec(ctx, n, node.Statement{SQL: "UPDATE entshard_broadcast SET version = ? WHERE name = ?", Args: []any{version, t.Table}})
	return err
}

// changes returns the patch for the rows with these IDs, unless the table has outgrown its limit.
func (t *table) changes(ctx context.Context, scope *node.Scope, ids []any) (*patch, error) {
	p := &patch{ids: ids}
	for some := range slices.Chunk(ids, chunk) {
		if err := t.read(ctx, scope, p, func(b *sqltext.Builder) { b.Write(" WHERE ").In(t.ID.Name, some) }); err != nil {
			return nil, err
		}
	}
	if len(p.rows) == 0 {
		return p, nil
	}
	pastLimit := sqltext.NewBuilder(64).Write("SELECT 1 FROM ").Ident(t.Table).Write(" LIMIT 1 OFFSET ").Int(shardkit.MaxBroadcastRows)
	full := false
	err := scope.Query(ctx, t.home(), t.statement(pastLimit), func(*sql.Rows) error {
		full = true
		return nil
	})
	if full {
		err = fmt.Errorf("%w: the broadcast type %s would have more than %d rows; shard it, or leave it on one node", shardkit.ErrInvalidArgument, t.Name, shardkit.MaxBroadcastRows)
	}
	return p, err
}

func (t *table) whole(ctx context.Context, scope *node.Scope) (*patch, error) {
	p := &patch{everything: true}
	return p, t.read(ctx, scope, p, func(*sqltext.Builder) {})
}

func (t *table) list(name func(*order.Column) string) string {
	names := make([]string, len(t.columns))
	for i, c := range t.columns {
		names[i] = name(c)
	}
	return strings.Join(names, ", ")
}

// read adds rows of the original to the patch.
func (t *table) read(ctx context.Context, scope *node.Scope, p *patch, where func(*sqltext.Builder)) error {
	b := sqltext.NewBuilder(256).Write("SELECT ").Write(t.list((*order.Column).Read)).Write(" FROM ").Ident(t.Table)
	where(b)
	dests := make([]any, len(t.columns))
	return scope.Query(ctx, t.home(), t.statement(b), func(rows *sql.Rows) error {
		row := make([]any, len(t.columns))
		for i := range row {
			dests[i] = &row[i]
		}
		err := rows.Scan(dests...)
		for i, c := range t.columns {
			row[i] = c.Bindable(row[i])
		}
		p.rows = append(p.rows, row)
		return err
	})
}

// apply deletes before it inserts, so that rows may have swapped unique values.
func (t *table) apply(ctx context.Context, scope *node.Scope, n *node.Node, p *patch, version int64) error {
	var statements []*sqltext.Builder
	start := func(verb string) *sqltext.Builder {
		statements = append(statements, sqltext.NewBuilder(256).Write(verb).Ident(t.Table))
		return statements[len(statements)-1]
	}
	if p.everything {
		start("DELETE FROM ")
	}
	for some := range slices.Chunk(p.ids, chunk) {
		start("DELETE FROM ").Write(" WHERE ").In(t.ID.Name, some)
	}
	var insert *sqltext.Builder
	size := 0
	for _, row := range p.rows {
		if insert == nil || len(insert.Args) >= chunk || size >= chunkBytes {
			insert, size = start("INSERT INTO ").Write(" (").Write(t.list((*order.Column).SQL)).Write(") VALUES "), 0
		} else {
			insert.Write(", ")
		}
		insert.List(row)
		for _, value := range row {
			size += sqltext.Size(value)
		}
	}
	for _, b := range statements {
		if _, err := scope.Exec(ctx, n, t.statement(b)); err != nil {
			return err
		}
	}
	return t.setVersion(ctx, scope, n, version)
}
