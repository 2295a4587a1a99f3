// Package slot maps keys and IDs to slots. Every function here is a stored format: changing a result
// would lose rows.
package slot

import (
	"database/sql/driver"
	"encoding/binary"
	"reflect"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/google/uuid"

	"github.com/entshard/entshard/idgen"
	"github.com/entshard/entshard/shardkit/internal/model"
)

// None is the slot of a value that no row can have, such as an ID with no valid gene.
const None = -1

// A Func returns the slot of a value. It reports false for a value of another type, which the
// database might still match by conversion.
type Func func(value any) (slot int, ok bool)

// Hash returns the function that takes the XXH64 of a key's canonical bytes, modulo slots.
func Hash(kind model.Kind, slots int) Func {
	return func(value any) (int, bool) {
		sum, ok := hash(kind, value)
		return int(sum % uint64(slots)), ok
	}
}

func hash(kind model.Kind, value any) (uint64, bool) {
	if kind == model.Integer {
		n, _, ok := integer(value)
		var canonical [8]byte
		binary.BigEndian.PutUint64(canonical[:], n)
		return xxhash.Sum64(canonical[:]), ok
	}
	if kind == model.UUID {
		if id, ok := asUUID(value); ok {
			return xxhash.Sum64(id[:]), true
		}
	}
	// utf8mb4_bin holds "a" and "a " equal, so they must share a slot.
	s, ok := text(value)
	return xxhash.Sum64String(strings.TrimRight(s, " ")), ok
}

// Modulo returns the function that takes an integer's non-negative remainder by slots.
func Modulo(slots int) Func {
	return func(value any) (int, bool) {
		n, negative, ok := integer(value)
		if negative {
			return (int(int64(n)%int64(slots)) + slots) % slots, ok
		}
		return int(n % uint64(slots)), ok
	}
}

// Gene returns the function that reads the slot out of a gene ID.
func Gene(kind model.Kind, slots int) Func {
	return func(value any) (int, bool) {
		gene, ok := gene(kind, value)
		if gene >= slots {
			return None, ok
		}
		return gene, ok
	}
}

func gene(kind model.Kind, value any) (int, bool) {
	if kind == model.Integer {
		n, _, ok := integer(value)
		if int64(n) <= 0 {
			return None, ok
		}
		return idgen.Gene(int64(n)), ok
	}
	id, ok := asUUID(value)
	parts, err := idgen.DecodeUUID(id)
	if err != nil {
		return None, ok
	}
	return parts.Gene, ok
}

// Plain returns what the database is sent for a value: an int64, a uint64 above that range, a
// string, and so on. It returns nil for NULL and for a value that cannot be sent.
func Plain(value any) driver.Value {
	if _, custom := value.(driver.Valuer); !custom {
		if v := reflect.ValueOf(value); v.CanUint() && int64(v.Uint()) < 0 {
			return v.Uint()
		}
	}
	plain, err := driver.DefaultParameterConverter.ConvertValue(value)
	if err != nil {
		return nil
	}
	return plain
}

func integer(value any) (bits uint64, negative, ok bool) {
	n, ok := value.(int64)
	if !ok {
		switch plain := Plain(value).(type) {
		case uint64:
			return plain, false, true
		case int64:
			n, ok = plain, true
		}
	}
	return uint64(n), n < 0, ok
}

func text(value any) (string, bool) {
	switch plain := Plain(value).(type) {
	case string:
		return plain, true
	case []byte:
		return string(plain), true
	}
	return "", false
}

func asUUID(value any) (uuid.UUID, bool) {
	if id, ok := value.(uuid.UUID); ok {
		return id, true
	}
	s, _ := text(value)
	if len(s) == len(uuid.Nil) {
		return uuid.UUID([]byte(s)), true
	}
	id, err := uuid.Parse(strings.TrimRight(s, " "))
	return id, err == nil
}
