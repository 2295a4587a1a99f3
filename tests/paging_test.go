package tests

import (
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/entshard/entshard/ent"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/tests/lists"
	"github.com/entshard/entshard/tests/testdb"
	zooent "github.com/entshard/entshard/tests/zoo/ent"
	zoo "github.com/entshard/entshard/tests/zoo/repo"
)

// cells stores each list of IDs in a table of its own, all with one time.
func cells(t *testing.T, s testdb.Server, tables ...[]int64) *zoo.Repo {
	t.Helper()
	r := openZoo(t, s, 2, len(tables), "Cell")
	for bucket, ids := range tables {
		for chunk := range slices.Chunk(ids, 20_000) {
			must(r.Cell.CreateBulk(t.Context(), lists.Map(chunk, func(id int64) *zoo.CellCreate {
				return r.Cell.Create(int64(bucket)).SetID(id).SetCreatedAt(noon)
			})...))
		}
	}
	return r
}

func cellID(c *zooent.Cell) int64 { return c.ID }

func TestOffsets(t *testing.T) {
	cases := []struct {
		name   string
		tables [][]int64
		size   int
		want   map[int][]int64
	}{
		{"P1", [][]int64{{1, 2, 3, 4}, {5, 6, 7, 8}}, 2, map[int][]int64{2: {3, 4}}},
		{"P2", [][]int64{{1, 3, 5, 7}, {2, 4, 6, 8}}, 2, map[int][]int64{1: {2, 3}}},
		{"P3", [][]int64{{1, 2, 7, 10, 14, 16, 21, 22, 24, 27}, {3, 4, 5, 6, 13, 17, 19, 20, 26, 29}, {8, 9, 11, 12, 15, 18, 23, 25, 28, 30}}, 5,
			map[int][]int64{10: {11, 12, 13, 14, 15}}},
		{"P4", [][]int64{{2, 4, 6}, {}}, 2, map[int][]int64{2: {6}, 4: {}, 40: {}, int(shardkit.MaxOffset): {}}},
	}
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				r := cells(t, s, c.tables...)
				for offset, want := range c.want {
					require.Equal(t, want, cellIDs(must(r.Cell.AdminPage(t.Context(), offset, c.size)).Items), "offset %d", offset)
				}
			})
		}
	})
}

func TestP5TiesBreakByID(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		newest := cells(t, s, []int64{2, 4, 6}, []int64{1, 3, 5}).Cell.SortBy(zoo.CellSortNewest)
		want := [][]int64{{6, 5}, {4, 3}, {2, 1}}
		require.Equal(t, want, walk(t.Context(), t, newest.SeekPage, 2, cellID))
		for i, ids := range want {
			require.Equal(t, ids, cellIDs(must(newest.AdminPage(t.Context(), 2*i, 2)).Items))
		}
	})
}

func TestP7DeepPageInShallowMemory(t *testing.T) {
	testdb.On(t, func(t *testing.T, s testdb.Server) {
		tables := make([][]int64, 2)
		for id := int64(1); id <= 200_000; id++ {
			tables[id%2] = append(tables[id%2], id)
		}
		r := cells(t, s, tables...)
		// The skipped IDs alone would take 1.6 MB. A fold in the background allocates too, until it is done.
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			page := must(r.Cell.AdminPage(t.Context(), 199_990, 5))
			runtime.ReadMemStats(&after)
			assert.Equal(t, []int64{199_991, 199_992, 199_993, 199_994, 199_995}, cellIDs(page.Items))
			assert.Less(c, after.TotalAlloc-before.TotalAlloc, uint64(400<<10))
		}, 2*time.Minute, 200*time.Millisecond)
	}, testdb.MySQL, testdb.SQLite)
}

func TestPageEnds(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		ctx, r := t.Context(), cells(t, s, nil, nil)
		add := func(ids ...int64) {
			for _, id := range ids {
				must(r.Cell.Create(id).SetID(id).Save(ctx))
			}
		}
		seek := func(cursor shardkit.Cursor) shardkit.Page[*zooent.Cell] { return must(r.Cell.SeekPage(ctx, cursor, 2)) }

		empty := seek("")
		require.NotNil(t, empty.Items, "an empty page is [] in JSON")
		require.False(t, empty.HasNext || empty.HasPrev)
		add(11, 12, 13)
		require.Equal(t, []int64{11, 12}, cellIDs(seek(empty.Next).Items), "arrivals after an empty table's page")

		last := seek(seek("").Next)
		past := seek(last.Next)
		require.Empty(t, past.Items)
		back := seek(past.Prev)
		require.Equal(t, []int64{12, 13}, cellIDs(back.Items))
		require.True(t, back.HasPrev && !back.HasNext)

		beyond := must(r.Cell.AdminPage(ctx, 50, 2))
		require.True(t, beyond.HasPrev && !beyond.HasNext)
		require.Empty(t, seek(beyond.Next).Items, "never the first page")
		require.Equal(t, []int64{12, 13}, cellIDs(seek(beyond.Prev).Items))

		add(14, 10)
		require.Equal(t, []int64{14}, cellIDs(seek(past.Next).Items), "arrivals after the last page")
		middle := must(r.Cell.AdminPage(ctx, 1, 2))
		require.Equal(t, []int64{13, 14}, cellIDs(seek(middle.Next).Items))
		require.Equal(t, []int64{10}, cellIDs(seek(middle.Prev).Items))
	})
}

func TestOneIDUnderSeveralKeysIsPagedOnce(t *testing.T) {
	testdb.Each(t, func(t *testing.T, s testdb.Server) {
		r := cells(t, s, []int64{1, 2}, []int64{1, 2}, []int64{1})
		pages := walk(t.Context(), t, r.Cell.SeekPage, 1, func(c *zooent.Cell) [2]int64 { return [2]int64{c.ID, c.Bucket} })
		require.Equal(t, [][2]int64{{1, 0}, {1, 1}, {1, 2}, {2, 0}, {2, 1}}, slices.Concat(pages...))
	})
}

func TestMoreTablesThanOneUnionTakes(t *testing.T) {
	r := openShop(t, testdb.SQLite, 1, 520)
	want := orderIDs(seedOrders(t, r, 200))
	require.Equal(t, want, slices.Concat(walk(t.Context(), t, r.Order.SeekPage, 90, func(o *ent.Order) int64 { return o.ID })...))
	require.Equal(t, 200, must(r.Order.Count(t.Context())))
}

func TestBadPagingInput(t *testing.T) {
	ctx, r := t.Context(), cells(t, testdb.SQLite, []int64{1, 3}, []int64{2, 4})
	good := must(r.Cell.SeekPage(ctx, "", 1)).Next
	flipped := []byte(good)
	flipped[9] ^= 1
	for cursor, cause := range map[string]string{
		"not a cursor":               "malformed",
		good[:len(good)-2]:           "malformed",
		string(flipped):              "malformed",
		strings.Repeat("A", 100_000): "the limit is 16384",
		must(r.Cell.SortBy(zoo.CellSortNewest).SeekPage(ctx, "", 1)).Next: "another type or sort",
		must(r.Account.SeekPage(ctx, "", 1)).Next:                         "another type or sort",
	} {
		_, err := r.Cell.SeekPage(ctx, cursor, 1)
		require.ErrorIs(t, err, shardkit.ErrInvalidCursor)
		require.ErrorContains(t, err, cause)
	}

	refused := func(cause string) func(any, error) {
		return func(_ any, err error) {
			t.Helper()
			require.ErrorIs(t, err, shardkit.ErrInvalidArgument)
			require.ErrorContains(t, err, cause)
		}
	}
	refused("the offset is -1")(r.Cell.AdminPage(ctx, -1, 1))
	refused("the page size is 0")(r.Cell.SeekPage(ctx, "", 0))
	refused("the page size is -3")(r.Cell.ListByBucket(ctx, 1, "", -3))
	refused("give 1 to 10000")(r.Cell.AdminPage(ctx, 0, shardkit.MaxPageSize+1))
	refused("no sort number 99")(r.Cell.SortBy(99).SeekPage(ctx, "", 1))
	refused("over the limit")(r.Cell.GetMany(ctx, 1, make([]int64, shardkit.MaxKeys+1)...))
	refused("over the limit")(r.Cell.CreateBulk(ctx, make([]*zoo.CellCreate, shardkit.MaxBulkSize+1)...))
	refused("builder 1")(r.Cell.CreateBulk(ctx, r.Cell.Create(1), nil))
	require.Len(t, must(r.Cell.SeekPage(ctx, "", shardkit.MaxPageSize)).Items, 4)
}
