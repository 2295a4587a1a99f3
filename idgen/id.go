// Package idgen makes and decodes gene IDs: time-ordered IDs whose lowest bits, the gene, hold the
// slot of their row. It needs nothing else from entshard.
//
// An int64 ID is positive and holds, from the top, 41 bits of milliseconds since [Epoch], 8 bits of
// worker, 4 bits of sequence and 10 bits of gene. A UUID is of version 7 with the gene in its last
// 16 bits. Both layouts are stored formats and never change.
package idgen

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/google/uuid"
)

const (
	geneBits     = 10
	sequenceBits = 4
	workerBits   = 8
	timeBits     = 41

	sequenceShift = geneBits
	workerShift   = sequenceShift + sequenceBits
	timeShift     = workerShift + workerBits

	epochMillis = 1767225600000
	endOfTime   = 1 << timeBits
	workers     = 1 << workerBits
)

// Genes is the number of genes that an ID can hold: a gene lies in [0, Genes).
const Genes = 1 << geneBits

// Epoch returns the time of millisecond zero in an int64 ID: the start of 2026, in UTC.
func Epoch() time.Time { return time.UnixMilli(epochMillis).UTC() }

// Parts is a decoded ID. Worker and Sequence are zero for a UUID.
type Parts struct {
	// Time is when the ID was made. It runs ahead of the clock in a burst for one gene, and behind
	// it while the lease cannot be renewed.
	Time     time.Time
	Worker   int
	Sequence int
	Gene     int
}

// Decode takes an int64 ID apart.
func Decode(id int64) (Parts, error) {
	if id <= 0 {
		return Parts{}, fmt.Errorf("idgen: %d is not a gene ID: it is not positive", id)
	}
	return Parts{
		Time:     time.UnixMilli(epochMillis + id>>timeShift).UTC(),
		Worker:   int(id >> workerShift & (workers - 1)),
		Sequence: int(id >> sequenceShift & (1<<sequenceBits - 1)),
		Gene:     Gene(id),
	}, nil
}

// Gene returns the gene of an int64 ID.
func Gene(id int64) int { return int(id & (Genes - 1)) }

// NewUUID returns a version 7 UUID that carries the gene. It needs no lease.
func NewUUID(gene int) (uuid.UUID, error) {
	if err := checkGene(gene); err != nil {
		return uuid.Nil, err
	}
	id, err := uuid.NewV7()
	if err != nil {
		return uuid.Nil, fmt.Errorf("idgen: %w", err)
	}
	binary.BigEndian.PutUint16(id[14:], uint16(gene))
	return id, nil
}

// DecodeUUID takes apart a UUID made by [NewUUID].
func DecodeUUID(id uuid.UUID) (Parts, error) {
	if id.Version() != 7 {
		return Parts{}, fmt.Errorf("idgen: %s is not a gene ID: its version is %d, not 7", id, id.Version())
	}
	gene := int(binary.BigEndian.Uint16(id[14:]))
	if gene >= Genes {
		return Parts{}, fmt.Errorf("idgen: %s is not a gene ID: its last 16 bits are no gene", id)
	}
	return Parts{Time: time.Unix(id.Time().UnixTime()).UTC(), Gene: gene}, nil
}

func checkGene(gene int) error {
	if gene < 0 || gene >= Genes {
		return fmt.Errorf("idgen: gene %d is outside 0 to %d", gene, Genes-1)
	}
	return nil
}
