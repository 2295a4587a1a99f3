package node

import (
	"errors"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// MySQL's error numbers.
const (
	noSuchTable       = 1146
	lockWaitTimeout   = 1205
	interrupted       = 1317
	definitionChanged = 1412
	deadlock          = 1213
	notWaiting        = 3572
)

func refused(err error, numbers ...uint16) bool {
	refusal, answered := errors.AsType[*mysql.MySQLError](err)
	return answered && slices.Contains(numbers, refusal.Number)
}

// Deadlocked reports whether the server has rolled the transaction back to end a deadlock.
func Deadlocked(err error) bool { return refused(err, deadlock) }

// Contended reports whether a statement gave up waiting for a lock, and may be sent again.
func Contended(err error) bool { return refused(err, lockWaitTimeout, deadlock) }

func locked(err error) bool {
	const busy, primaryCode = 5, 0xff
	refusal, answered := errors.AsType[sqliteError](err)
	return refused(err, notWaiting, lockWaitTimeout) || answered && refusal.Code()&primaryCode == busy
}

// BadRow reports whether a server refused a statement for the values in it, so that sending it again is no use.
func BadRow(err error) bool {
	const truncated, noDefault, incorrectValue, failedCheck = 1265, 1364, 1366, 3819
	refusal, answered := errors.AsType[*mysql.MySQLError](err)
	return answered && (slices.Contains([]string{"22", "23", "45"}, string(refusal.SQLState[:2])) || refused(err, truncated, noDefault, incorrectValue, failedCheck))
}

// Outdated reports whether a statement named a table that is not there, as one under an old layout does.
func Outdated(err error) bool {
	if err == nil {
		return false
	}
	// SQLite gives this under two codes, of which one is for a schema that is changing just then.
	refusal, answered := errors.AsType[sqliteError](err)
	return refused(err, noSuchTable) || answered && strings.Contains(refusal.Error(), ": no such table: ")
}

// sqliteError spares an application the import of SQLite.
type sqliteError interface {
	error
	Code() int
}

// NoColumn reports whether a statement named a column that is not there.
func NoColumn(err error) bool { return refused(err, 1054) }

// NoIndex reports whether a statement named an index that is not there, or is invisible.
func NoIndex(err error) bool { return refused(err, 1176) }

// Interrupted reports whether a statement was ended by KILL QUERY.
func Interrupted(err error) bool { return refused(err, interrupted) }

// NewerThanSnapshot reports whether a transaction named a table that was made after it began to read.
func NewerThanSnapshot(err error) bool { return refused(err, definitionChanged) }
