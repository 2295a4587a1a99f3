package engine

import (
	"context"
	"database/sql"
	"math/rand/v2"

	"github.com/google/uuid"

	"github.com/entshard/entshard/idgen"
	"github.com/entshard/entshard/shardkit/internal/model"
	"github.com/entshard/entshard/shardkit/internal/routing"
)

// An IDSource makes gene IDs.
type IDSource interface {
	Next(ctx context.Context, gene int) (int64, error)
	NextUUID(gene int) (uuid.UUID, error)
	Close() error
}

// NewID returns a new ID for a row with this key, as an int64 or a uuid.UUID. A type that is keyed
// by its own ID has no key yet: its gene is drawn at random, which spreads its rows.
func (c *Cluster) NewID(ctx context.Context, r *routing.Route, key any) (id any, err error) {
	gene := 0
	if r.Key != r.ID {
		if gene, err = r.SlotOfKey(key); err != nil {
			return nil, err
		}
	} else if c.offline == nil {
		gene = rand.IntN(r.Slots())
	}
	if r.ID.Kind == model.Integer {
		return c.ids.Next(ctx, gene)
	}
	return c.ids.NextUUID(gene)
}

// Scan hands a value to a user's Go type. One for UUIDs may read their text, or only their 16 bytes.
func Scan(dest sql.Scanner, value any) error {
	id, isUUID := value.(uuid.UUID)
	if !isUUID {
		return dest.Scan(value)
	}
	if dest.Scan(id.String()) == nil {
		return nil
	}
	return dest.Scan(id[:])
}

type leasedIDs struct{ *idgen.Generator }

func newLeasedIDs(c *Cluster) leasedIDs { return leasedIDs{idgen.New(homeStore{c})} }

func (leasedIDs) NextUUID(gene int) (uuid.UUID, error) { return idgen.NewUUID(gene) }

// homeStore keeps the leases on the catalog's node, which is known by the time any type has a route.
type homeStore struct{ cluster *Cluster }

func (s homeStore) Marks(ctx context.Context) ([]int64, error) {
	home := s.cluster.layout.Load().home
	marks, err := idgen.SQLStore{DB: home.DB}.Marks(ctx)
	return marks, home.Fail("query", err)
}

func (s homeStore) Swap(ctx context.Context, worker int, old, mark int64) (bool, error) {
	home := s.cluster.layout.Load().home
	won, err := idgen.SQLStore{DB: home.DB}.Swap(ctx, worker, old, mark)
	return won, home.Fail("write", err)
}
