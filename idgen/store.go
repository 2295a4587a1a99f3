package idgen

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// A Store keeps one high-water mark per worker: the millisecond below which that worker's IDs may
// have been handed out. All generators whose IDs must differ share one Store.
type Store interface {
	// Marks returns the marks of all 256 workers, indexed by worker. A new worker's mark is 0.
	Marks(ctx context.Context) ([]int64, error)
	// Swap durably sets a worker's mark if it still equals old, and reports whether it did.
	Swap(ctx context.Context, worker int, old, mark int64) (bool, error)
}

// SQLStore keeps the marks in the table entshard_workers of a MySQL, MariaDB or SQLite database.
type SQLStore struct {
	DB *sql.DB
}

// Init creates and fills the table. It may run again, and in several processes at once.
func (s SQLStore) Init(ctx context.Context) error {
	_, err := s.DB.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS entshard_workers (worker INTEGER NOT NULL PRIMARY KEY, high_water BIGINT NOT NULL)")
	if err != nil {
		return err
	}
	if _, err := s.Marks(ctx); err == nil {
		return nil
	}
	rows := make([]string, workers)
	for worker := range rows {
		rows[worker] = fmt.Sprintf("(%d, 0)", worker)
	}
	_, insertErr := s.DB.ExecContext(ctx, "INSERT INTO entshard_workers (worker, high_water) VALUES "+strings.Join(rows, ", "))
	// The insert fails harmlessly when another process got there first.
	if _, err := s.Marks(ctx); err != nil {
		return errors.Join(err, insertErr)
	}
	return nil
}

// Marks implements [Store].
func (s SQLStore) Marks(ctx context.Context) ([]int64, error) {
	rows, err := s.DB.QueryContext(ctx, "SELECT high_water FROM entshard_workers ORDER BY worker")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	marks := make([]int64, 0, workers)
	for rows.Next() {
		var mark int64
		if err := rows.Scan(&mark); err != nil {
			return nil, err
		}
		marks = append(marks, mark)
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	if len(marks) != workers {
		return nil, fmt.Errorf("entshard_workers has %d rows, not %d", len(marks), workers)
	}
	return marks, nil
}

// Swap implements [Store].
func (s SQLStore) Swap(ctx context.Context, worker int, old, mark int64) (bool, error) {
	result, err := s.DB.ExecContext(ctx, "UPDATE entshard_workers SET high_water = ? WHERE worker = ? AND high_water = ?", mark, worker, old)
	if err != nil {
		return false, err
	}
	changed, err := result.RowsAffected()
	return changed == 1, err
}
