package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// floor begins the name of a contender that leaves out a part of the job, to show what the rest costs. It has no answer.
const floor = "floor: "

// prepared has the floors' statements, by pool and text.
var prepared sync.Map

// bare runs a query in the cheapest way that the driver has: prepared beforehand, with no way to cancel it, and
// with its rows thrown away. It fails unless there is a row.
func bare(ctx context.Context, db *sql.DB, query string, args ...any) error {
	ctx = context.WithoutCancel(ctx)
	statement, known := prepared.Load(table{db, query})
	if !known {
		made, err := db.PrepareContext(ctx, query)
		if err != nil {
			return err
		}
		statement, _ = prepared.LoadOrStore(table{db, query}, made)
	}
	rows, err := statement.(*sql.Stmt).QueryContext(ctx, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	if !rows.Next() {
		return errors.Join(sql.ErrNoRows, rows.Err())
	}
	for rows.Next() {
	}
	return rows.Err()
}

func (s *shop) bareRead(samples []sample, query func(table) string, arg func(sample) int64) contender {
	return on(samples, floor+"prepared, and no rows kept", func(ctx context.Context, x sample) ([]int64, error) {
		return nil, bare(ctx, s.ownPools[x.table.db], query(x.table), arg(x))
	})
}

// byNode returns the tables of each of the floors' pools.
func (s *shop) byNode() map[*sql.DB][]table {
	nodes := map[*sql.DB][]table{}
	for _, name := range slices.Sorted(maps.Keys(s.tables)) {
		t := s.tables[name]
		nodes[s.ownPools[t.db]] = append(nodes[s.ownPools[t.db]], t)
	}
	return nodes
}

// bareUnions sends each node one union over its tables, the nodes in parallel.
func (s *shop) bareUnions(name string, branch func(table) string) contender {
	unions := map[*sql.DB]string{}
	for db, tables := range s.byNode() {
		var branches []string
		for _, t := range tables {
			branches = append(branches, "("+branch(t)+")")
		}
		unions[db] = strings.Join(branches, " UNION ALL ")
	}
	return contender{floor + name, func(ctx context.Context, _ int) ([]int64, error) {
		var group errgroup.Group
		for db, union := range unions {
			group.Go(func() error { return bare(ctx, db, union) })
		}
		return nil, group.Wait()
	}}
}

// bareFirstRows reads no more of each table than if the page's rows were spread evenly.
func (s *shop) bareFirstRows(v variant) contender {
	return s.bareUnions("each table's even share of the rows", func(t table) string {
		return fmt.Sprintf("%s WHERE %s%s LIMIT %d", t.from(), v.where, newestFirst, max(pageSize/len(s.tables), 1))
	})
}

// bareWalk steps over each table's even share of an offset.
func (s *shop) bareWalk(v variant, offset int) contender {
	return s.bareUnions("a selection's walk alone", func(t table) string {
		return fmt.Sprintf("SELECT id FROM %s FORCE INDEX (%s) WHERE %s%s LIMIT 1 OFFSET %d", t.name, t.index("order_sort_newest"), v.where, newestFirst, offset/len(s.tables))
	})
}

// bareCommit commits a row to a table of one column.
func (s *shop) bareCommit() contender {
	var create sync.Once
	return contender{floor + "a commit", func(ctx context.Context, _ int) (_ []int64, err error) {
		create.Do(func() {
			_, err = s.ownPools[s.whole.db].ExecContext(ctx, "CREATE TABLE IF NOT EXISTS commits (id BIGINT AUTO_INCREMENT PRIMARY KEY)")
		})
		if err == nil {
			_, err = s.ownPools[s.whole.db].ExecContext(context.WithoutCancel(ctx), "INSERT INTO commits () VALUES ()")
		}
		return nil, err
	}}
}

// bareBulk deals n rows out to entshard's own tables, in one transaction per node and the nodes in parallel.
func (s *shop) bareBulk(n int) contender {
	nodes, shares := s.byNode(), map[table]int{}
	for i, t := range s.allTables() {
		shares[t] = (n + i) / len(s.tables)
	}
	return contender{floor + "plain INSERTs into the same tables", func(ctx context.Context, _ int) ([]int64, error) {
		ctx = context.WithoutCancel(ctx)
		var group errgroup.Group
		for db, tables := range nodes {
			group.Go(func() error {
				tx, err := db.BeginTx(ctx, nil)
				if err != nil {
					return err
				}
				for _, t := range tables {
					query, args := s.insertion(t, shares[t])
					if _, err := tx.ExecContext(ctx, query, args...); err != nil {
						return errors.Join(err, tx.Rollback())
					}
				}
				return tx.Commit()
			})
		}
		return nil, group.Wait()
	}}
}

// bareLog gives one database the insert triggers of another, and the log that they write to. Until the context ends
// it empties that log once a second, unread.
func (s *shop) bareLog(ctx context.Context, from, to string) error {
	var log string
	const logOf = "SELECT table_name FROM information_schema.tables WHERE table_schema = ? AND table_name LIKE '%rank%log'"
	db, err := s.databases[to], s.admin.QueryRowContext(ctx, logOf, from).Scan(&log)
	if err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, "CREATE TABLE "+log+" LIKE "+from+"."+log); err != nil {
		return err
	}
	go func() {
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			if err := empty(ctx, db, log); err != nil && ctx.Err() == nil {
				panic(err)
			}
		}
	}()
	const query = `SELECT CONCAT('CREATE TRIGGER ', trigger_name, ' AFTER INSERT ON ', event_object_table, ' FOR EACH ROW ', action_statement)
		FROM information_schema.triggers WHERE trigger_schema = ? AND event_manipulation = 'INSERT'`
	rows, err := s.admin.QueryContext(ctx, query, from)
	if err != nil {
		return err
	}
	defer rows.Close()
	for statement := ""; rows.Next(); {
		if err := rows.Scan(&statement); err != nil {
			return err
		}
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return rows.Err()
}

// empty locks no gap, and stops short of the entries that arrive meanwhile.
func empty(ctx context.Context, db *sql.DB, log string) error {
	var last int64
	if err := db.QueryRowContext(ctx, "SELECT COALESCE(MAX(entshard_number), 0) FROM "+log).Scan(&last); err != nil || last == 0 {
		return err
	}
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "DELETE FROM "+log+" WHERE entshard_number <= ?", last); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
