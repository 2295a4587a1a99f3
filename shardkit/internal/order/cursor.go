package order

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"time"

	"github.com/entshard/entshard/shardkit"
)

// A Position is a decoded cursor: a gap, and the way to read from it.
type Position struct {
	// Gap has no key at either end of the rows.
	Gap Gap
	// AtEnd tells the gap after all rows from the one before them.
	AtEnd    bool
	Backward bool
	// RowsBehind says that rows lay on the other side of the gap when the cursor was made.
	RowsBehind bool
}

// A cursor is, in unpadded URL-safe base64: the format, the flags, the sort's fingerprint, one tagged
// value per term or none at all, and a CRC-32 of all that. This is a stored format.
const (
	cursorFormat = 1
	headerSize   = 6
)

const (
	flagBackward = 1 << iota
	flagBefore
	flagAtEnd
	flagRowsBehind
	flagFewTies
)

const (
	tagNull = iota
	tagInt
	tagUint
	tagFloat
	tagTime
	tagString
	tagBytes
)

func flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

// Encode returns the cursor of a position.
func (s *Sort) Encode(p Position) shardkit.Cursor {
	flags := flag(p.Backward, flagBackward) | flag(p.Gap.Before, flagBefore) | flag(p.AtEnd, flagAtEnd) |
		flag(p.RowsBehind, flagRowsBehind) | flag(p.Gap.FewTies, flagFewTies)
	data := binary.BigEndian.AppendUint32(append(make([]byte, 0, 64), cursorFormat, flags), s.fingerprint)
	for i, v := range p.Gap.Key {
		switch raw := s.terms[i].bound(v).(type) {
		case int64:
			data = binary.AppendVarint(append(data, tagInt), raw)
		case uint64:
			data = binary.AppendUvarint(append(data, tagUint), raw)
		case float64:
			data = binary.AppendUvarint(append(data, tagFloat), math.Float64bits(raw))
		case time.Time:
			data = binary.AppendUvarint(binary.AppendVarint(append(data, tagTime), raw.Unix()), uint64(raw.Nanosecond()))
		case string:
			data = append(binary.AppendUvarint(append(data, tagString), uint64(len(raw))), raw...)
		case []byte:
			data = append(binary.AppendUvarint(append(data, tagBytes), uint64(len(raw))), raw...)
		default:
			data = append(data, tagNull)
		}
	}
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
}

// Decode returns the position of a cursor. The empty cursor reads forward from the start.
func (s *Sort) Decode(cursor shardkit.Cursor) (Position, error) {
	if cursor == "" {
		return Position{}, nil
	}
	p, err := s.decode(cursor)
	if err != nil {
		return Position{}, fmt.Errorf("%w: %w", shardkit.ErrInvalidCursor, err)
	}
	return p, nil
}

var errMalformed = errors.New("it is malformed or cut short; pass a page's Next or Prev unchanged")

func (s *Sort) decode(cursor string) (Position, error) {
	if len(cursor) > shardkit.MaxCursorLength {
		return Position{}, fmt.Errorf("it has %d characters, and the limit is %d", len(cursor), shardkit.MaxCursorLength)
	}
	data, err := base64.RawURLEncoding.Strict().DecodeString(cursor)
	end := len(data) - crc32.Size
	switch {
	case err != nil || end < headerSize || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]):
		return Position{}, errMalformed
	case data[0] != cursorFormat:
		return Position{}, fmt.Errorf("it is of format %d, and this release reads format %d", data[0], cursorFormat)
	case binary.BigEndian.Uint32(data[2:]) != s.fingerprint:
		return Position{}, errors.New("it was made for another type or sort")
	}
	flags := data[1]
	p := Position{Gap: Gap{Before: flags&flagBefore != 0, FewTies: flags&flagFewTies != 0}}
	p.AtEnd, p.Backward, p.RowsBehind = flags&flagAtEnd != 0, flags&flagBackward != 0, flags&flagRowsBehind != 0
	if end == headerSize {
		return p, nil
	}
	values := valueReader{data: data[headerSize:end]}
	for _, t := range s.terms {
		raw := values.next()
		if values.failed {
			return Position{}, errMalformed
		}
		if !t.admits(raw) {
			return Position{}, fmt.Errorf("its value for %s does not fit that column", t.Name)
		}
		p.Gap.Key = append(p.Gap.Key, Value{Raw: raw})
	}
	if len(values.data) > 0 {
		return Position{}, errMalformed
	}
	return p, nil
}

type valueReader struct {
	data   []byte
	failed bool
}

func (r *valueReader) next() any {
	switch r.uvarint() {
	case tagNull:
		return nil
	case tagInt:
		return r.varint()
	case tagUint:
		return r.uvarint()
	case tagFloat:
		return math.Float64frombits(r.uvarint())
	case tagTime:
		return time.Unix(r.varint(), int64(r.uvarint())).UTC()
	case tagString:
		return string(r.bytes())
	case tagBytes:
		return r.bytes()
	}
	r.failed = true
	return nil
}

func (r *valueReader) uvarint() uint64 {
	v, size := binary.Uvarint(r.data)
	r.take(size > 0, size)
	return v
}

func (r *valueReader) varint() int64 {
	v, size := binary.Varint(r.data)
	r.take(size > 0, size)
	return v
}

func (r *valueReader) bytes() []byte {
	size := r.uvarint()
	return r.take(size <= uint64(len(r.data)), int(size))
}

func (r *valueReader) take(ok bool, size int) (taken []byte) {
	if !ok {
		r.failed = true
		return nil
	}
	taken, r.data = r.data[:size], r.data[size:]
	return taken
}
