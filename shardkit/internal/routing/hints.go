package routing

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/entshard/entshard/internal/model"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/node"
	"github.com/entshard/entshard/shardkit/internal/order"
	"github.com/entshard/entshard/shardkit/internal/sqltext"
)

type hints struct {
	// clauses name, for each sort and table, the index for the pages of one key.
	clauses map[*order.Sort][]string
	// unindexed are the columns whose conditions could not lead to a better one.
	unindexed []string
}

// Hint returns the clause that names the index for a sorted read of a target, or "". It spares MySQL the weighing
// of the key's other indexes, which for a key with thousands of rows is two thirds of a page's time.
func (p *Plan) Hint(target Target, sort *order.Sort) string {
	known := p.hints.Load()
	if known == nil || known.clauses[sort] == nil || len(target.pins) != len(p.Keys) || len(p.spans) != len(p.conditions) {
		return ""
	}
	for i, pin := range target.pins {
		if pin.Column != p.Keys[i].Name || len(pin.Values) != 1 {
			return ""
		}
	}
	for _, condition := range p.spans {
		if !condition.Within(p.Table, known.unindexed, nil) {
			return ""
		}
	}
	return known.clauses[sort][target.Index]
}

// ForgetHints is for when one has named an index that has gone.
func (r *Route) ForgetHints() { r.hints.Store(nil) }

// takesHints leaves out a cluster of one table, which gets only ordinary statements.
func (r *Route) takesHints() bool { return r.Err == nil && len(r.Keys) > 0 && r.Weighs() }

// LackHints reports whether any have been forgotten, or never learned.
func (rs Routes) LackHints() bool {
	for _, r := range rs {
		if r.takesHints() && r.hints.Load() == nil {
			return true
		}
	}
	return false
}

// LearnHints asks the nodes for the names of their indexes, which differ in tables that were adopted or copied.
func (rs Routes) LearnHints(ctx context.Context) {
	byNode := map[*node.Node]map[string][]tableIndex{}
	for _, r := range rs {
		if !r.takesHints() {
			continue
		}
		indexes, told := make([][]tableIndex, len(r.Tables)), true
		for i, table := range r.Tables {
			if _, asked := byNode[table.Node]; !asked {
				byNode[table.Node] = indexesOn(ctx, table.Node)
			}
			indexes[i], told = byNode[table.Node][table.Name], told && byNode[table.Node] != nil
		}
		if told {
			r.hints.Store(r.hintsFrom(indexes))
		}
	}
}

func (r *Route) hintsFrom(indexes [][]tableIndex) *hints {
	learned, indexed := &hints{clauses: map[*order.Sort][]string{}}, map[string]bool{}
	for _, ix := range slices.Concat(indexes...) {
		for column := range strings.SplitSeq(ix.shape, ",") {
			indexed[strings.TrimSuffix(column, " DESC")] = true
		}
	}
	for _, c := range r.Columns {
		if !indexed[c.Name] {
			learned.unindexed = append(learned.unindexed, c.Name)
		}
	}
	for i, sort := range r.sorts {
		if sort.err != nil {
			continue
		}
		clauses, shapes := make([]string, len(r.Tables)), r.indexShapes(r.Sorts[i])
		for table, own := range indexes {
			if at := slices.IndexFunc(own, func(ix tableIndex) bool { return slices.Contains(shapes, ix.shape) }); at >= 0 {
				clauses[table] = " FORCE INDEX (" + sqltext.Quote(own[at].name) + ")"
			}
		}
		learned.clauses[sort.Sort], learned.clauses[sort.Reverse()] = clauses, clauses
	}
	return learned
}

// indexShapes returns the column lists that the generator's index for a key's pages can have.
func (r *Route) indexShapes(sort model.Sort) []string {
	var columns []string
	for _, key := range r.Keys {
		columns = append(columns, key.Name)
	}
	for _, term := range sort.Terms {
		if !slices.Contains(columns, term.Column) {
			columns = append(columns, term.Column+map[bool]string{true: " DESC"}[term.Desc != sort.Terms[len(sort.Terms)-1].Desc])
		}
	}
	shape := strings.Join(columns, ",")
	return []string{shape, shape + "," + model.SlotColumn}
}

// A tableIndex has its column list as its shape.
type tableIndex struct{ name, shape string }

// indexesOn returns the indexes of each table, or nil if the node is unavailable. One that refuses goes without hints.
func indexesOn(ctx context.Context, n *node.Node) map[string][]tableIndex {
	const query = `SELECT table_name, index_name, GROUP_CONCAT(COALESCE(column_name, '()'), IF(collation = 'D', ' DESC', '') ORDER BY seq_in_index)
		FROM information_schema.statistics WHERE table_schema = DATABASE() /*!80000 AND is_visible = 'YES' */ /*M!100600 AND ignored = 'NO' */
		GROUP BY table_name, index_name`
	indexes := map[string][]tableIndex{}
	err := node.Pools.Query(ctx, n, node.Statement{SQL: query}, func(rows *sql.Rows) error {
		var table string
		var ix tableIndex
		err := rows.Scan(&table, &ix.name, &ix.shape)
		indexes[table] = append(indexes[table], ix)
		return err
	})
	if errors.Is(err, shardkit.ErrUnavailable) {
		return nil
	}
	return indexes
}
