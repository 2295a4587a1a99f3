package tests

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"entgo.io/ent/dialect/sql"
	"github.com/stretchr/testify/require"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/tests/testdb"
	zooent "github.com/entshard/entshard/tests/zoo/ent"
	"github.com/entshard/entshard/tests/zoo/ent/cell"
	"github.com/entshard/entshard/tests/zoo/ent/predicate"
	zoo "github.com/entshard/entshard/tests/zoo/repo"
)

const propertyRows = 4000

// A shape gives the i-th row its table and its second of creation.
type shape func(random *rand.Rand, i, tables int) (table, second int)

var shapes = []struct {
	name          string
	nodes, tables int
	shape         shape
}{
	{"even", 3, 6, func(r *rand.Rand, _, n int) (int, int) { return r.IntN(n), r.IntN(propertyRows) }},
	{"nine in ten in one table", 2, 8, func(r *rand.Rand, _, n int) (int, int) {
		if r.IntN(10) > 0 {
			return 3, r.IntN(propertyRows)
		}
		return r.IntN(n), r.IntN(propertyRows)
	}},
	{"one time range per table", 4, 4, func(_ *rand.Rand, i, n int) (int, int) { return i * n / propertyRows, i / 2 }},
	{"empty tables", 1, 8, func(r *rand.Rand, _, _ int) (int, int) { return 1 + 4*r.IntN(2), r.IntN(500) }},
	{"all ties", 2, 3, func(r *rand.Rand, _, n int) (int, int) { return r.IntN(n), 0 }},
	{"one table", 1, 1, func(r *rand.Rand, _, _ int) (int, int) { return 0, r.IntN(propertyRows) }},
}

var cellOrders = map[zoo.CellSort][]cell.OrderOption{
	zoo.CellSortID:     {cell.ByID()},
	zoo.CellSortNewest: {cell.ByCreatedAt(sql.OrderDesc()), cell.ByID(sql.OrderDesc())},
	zoo.CellSortUp:     {cell.ByV(), cell.ByID()},
	zoo.CellSortDown:   {cell.ByV(sql.OrderDesc()), cell.ByID(sql.OrderDesc())},
	zoo.CellSortMixed:  {cell.ByV(sql.OrderDesc()), cell.ByCreatedAt(), cell.ByID()},
}

func randomFilter(r *rand.Rand, depth int) predicate.Cell {
	switch r.IntN(9 + min(depth, 1)*4) {
	case 0:
		return cell.VGTE(r.Int64N(50))
	case 1:
		return cell.VIsNil()
	case 2:
		return cell.CreatedAtGTE(noon.Add(time.Duration(r.IntN(propertyRows/2)) * time.Second))
	case 3:
		return cell.IDLTE(r.Int64N(2 * propertyRows))
	case 4:
		return cell.Bucket(r.Int64N(48))
	case 5:
		return cell.BucketNotIn(r.Int64N(48), r.Int64N(48))
	case 6:
		buckets := make([]int64, r.IntN(30))
		for i := range buckets {
			buckets[i] = r.Int64N(50)
		}
		return cell.BucketIn(buckets...)
	case 7, 8:
		return cell.VNEQ(r.Int64N(50))
	case 9:
		return cell.Not(randomFilter(r, depth-1))
	case 10:
		return cell.And(randomFilter(r, depth-1), randomFilter(r, depth-1))
	}
	return cell.Or(randomFilter(r, depth-1), randomFilter(r, depth-1))
}

func TestPagesEqualOneTable(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		for seed, c := range shapes {
			t.Run(c.name, func(t *testing.T) {
				random := rand.New(rand.NewPCG(uint64(seed), 2027))
				r, oracle := openZoo(t, s, c.nodes, c.tables, "Cell"), plainZoo(t, s)
				var sharded []*zoo.CellCreate
				var plain []*zooent.CellCreate
				for i, id := range random.Perm(propertyRows) {
					table, second := c.shape(random, i, c.tables)
					bucket, at := int64(table+c.tables*random.IntN(48/c.tables)), noon.Add(time.Duration(second)*time.Second)
					var v *int64
					if random.IntN(8) > 0 && c.name != "all ties" {
						v = new(random.Int64N(50))
					}
					sharded = append(sharded, r.Cell.Create(bucket).SetID(int64(id+1)).SetNillableV(v).SetCreatedAt(at))
					plain = append(plain, oracle.Cell.Create().SetBucket(bucket).SetID(int64(id+1)).SetNillableV(v).SetCreatedAt(at))
				}
				must(r.Cell.CreateBulk(t.Context(), sharded...))
				must(oracle.Cell.CreateBulk(plain...).Save(t.Context()))
				for round := range 25 {
					t.Run(fmt.Sprint(round), func(t *testing.T) { compareRandomView(t, random, r, oracle) })
				}
			})
		}
	})
}

func compareRandomView(t *testing.T, random *rand.Rand, r *zoo.Repo, oracle *zooent.Client) {
	ctx, sort := t.Context(), zoo.CellSort(random.IntN(len(cellOrders)))
	filters := make([]predicate.Cell, random.IntN(3))
	for i := range filters {
		filters[i] = randomFilter(random, 2)
	}
	view := r.Cell.Where(filters...).SortBy(sort)
	want := oracle.Cell.Query().Where(filters...).Order(cellOrders[sort]...).IDsX(ctx)
	want = append([]int64{}, want...)
	require.Equal(t, len(want), must(view.Count(ctx)))

	for _, offset := range []int{0, random.IntN(200), random.IntN(len(want) + 1), random.IntN(len(want) + 1), max(len(want)-3, 0), len(want), len(want) + random.IntN(5000)} {
		size := 1 + random.IntN(40)
		page := must(view.AdminPage(ctx, offset, size))
		require.Equal(t, window(want, offset, size), cellIDs(page.Items), "offset %d, size %d", offset, size)
		require.Equal(t, offset+size < len(want), page.HasNext)
		require.Equal(t, offset > 0 && len(want) > 0, page.HasPrev)
		require.Equal(t, window(want, offset+size, size), cellIDs(must(view.SeekPage(ctx, page.Next, size)).Items), "after offset %d", offset)
		end := min(offset, len(want))
		require.Equal(t, want[max(end-size, 0):end], cellIDs(must(view.SeekPage(ctx, page.Prev, size)).Items), "before offset %d", offset)
	}
	if random.IntN(5) == 0 {
		require.Equal(t, want, append([]int64{}, slices.Concat(walk(ctx, t, view.SeekPage, 1+len(want)/(2+random.IntN(6)), cellID)...)...))
	}

	bucket := random.Int64N(48)
	list := func(ctx context.Context, cursor shardkit.Cursor, size int) (shardkit.Page[*zooent.Cell], error) {
		return view.ListByBucket(ctx, bucket, cursor, size)
	}
	want = oracle.Cell.Query().Where(filters...).Where(cell.Bucket(bucket)).Order(cellOrders[sort]...).IDsX(ctx)
	require.Equal(t, want, slices.Concat(walk(ctx, t, list, 1+len(want)/3, cellID)...))

	// ent's own queries go through the same merge.
	offset, size := random.IntN(1500), 1+random.IntN(20)
	require.Equal(t,
		oracle.Cell.Query().Where(filters...).Order(cellOrders[sort]...).Offset(offset).Limit(size).IDsX(ctx),
		r.Ent().Cell.Query().Where(filters...).Order(cellOrders[sort]...).Offset(offset).Limit(size).IDsX(ctx))
}
