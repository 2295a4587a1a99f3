package selection

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// lists are tables of the keys 0 to n-1, so that a key is its own offset. They count the cost.
type lists struct {
	tables          [][]int
	rounds, entries int
}

func (l *lists) Compare(a, b int) int { return cmp.Compare(a, b) }

func (l *lists) past(table int, key *int) int {
	if key == nil {
		return 0
	}
	at, _ := slices.BinarySearch(l.tables[table], *key+1)
	return at
}

func (l *lists) Probe(_ context.Context, probes []Probe[int]) ([]*int, error) {
	l.rounds++
	keys := make([]*int, len(probes))
	for i, p := range probes {
		rest := l.tables[p.Table][l.past(p.Table, p.After):]
		if l.entries += min(p.Skip+1, len(rest)); p.Skip < len(rest) {
			keys[i] = new(rest[p.Skip])
		}
	}
	return keys, nil
}

func (l *lists) Count(_ context.Context, ranges []Range[int]) ([]int, error) {
	counts := make([]int, len(ranges))
	for i, r := range ranges {
		end := len(l.tables[r.Table])
		if r.UpTo != nil {
			end = l.past(r.Table, r.UpTo)
		}
		counts[i] = max(end-l.past(r.Table, r.After), 0)
		l.entries += counts[i]
	}
	return counts, nil
}

func deal(rows, tables int, tableOf func(key int) int) *lists {
	l := &lists{tables: make([][]int, tables)}
	for key := range rows {
		table := tableOf(key)
		l.tables[table] = append(l.tables[table], key)
	}
	return l
}

func skip(t *testing.T, l *lists, rows, offset, near int) {
	t.Helper()
	l.rounds, l.entries = 0, 0
	p, err := Skip[int](t.Context(), l, len(l.tables), offset, near)
	require.NoError(t, err)
	if len(p.Live) == 0 {
		require.GreaterOrEqual(t, offset, rows)
		require.Equal(t, rows, p.Skipped)
		return
	}
	require.Equal(t, offset, p.Skipped+p.Offset)
	require.True(t, p.Offset >= 0 && p.Offset <= near*len(p.Live))
	if p.After != nil || p.Skipped > 0 {
		require.Equal(t, p.Skipped-1, *p.After)
	}
	for table, keys := range l.tables {
		require.True(t, slices.Contains(p.Live, table) || l.past(table, p.After) == len(keys), "table %d has rows left", table)
	}
}

func TestAnyDistributionGivesTheExactRank(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 3000 {
		rows, tables, stickiness := random.IntN(600), 1+random.IntN(9), 1+random.IntN(1<<random.IntN(9))
		table := 0
		l := deal(rows, tables, func(int) int {
			if random.IntN(stickiness) == 0 {
				table = random.IntN(1 + random.IntN(tables))
			}
			return table
		})
		skip(t, l, rows, random.IntN(rows+50), 1+random.IntN(3))
	}
}

func TestCost(t *testing.T) {
	const rows, tables = 1_000_000, 16
	random := rand.New(rand.NewPCG(5, 6))
	for name, c := range map[string]struct {
		tableOf func(int) int
		rounds  int
		entries float64
	}{
		"even":                     {func(int) int { return random.IntN(tables) }, 3, 1.25},
		"nine in ten in one table": {func(int) int { return max(0, random.IntN(10*tables)-9*tables) }, 8, 5},
		"one range per table":      {func(key int) int { return key * tables / rows }, 20, 5},
		"runs of 10,000":           {func(key int) int { return key / 10_000 % tables }, 12, 10},
	} {
		l := deal(rows, tables, c.tableOf)
		for _, offset := range []int{50_000, 200_000, 500_000, 990_000} {
			skip(t, l, rows, offset, 100)
			t.Logf("%s, offset %d: %d rounds, %.2f entries per row skipped", name, offset, l.rounds, float64(l.entries)/float64(offset))
			require.LessOrEqual(t, l.rounds, c.rounds, name)
			require.LessOrEqual(t, float64(l.entries), c.entries*float64(offset), name)
		}
	}
}

// growing has twice the rows by the time they are counted.
type growing struct{ *lists }

func (g growing) Count(ctx context.Context, ranges []Range[int]) ([]int, error) {
	counts, err := g.lists.Count(ctx, ranges)
	for i := range counts {
		counts[i] += 1000
	}
	return counts, err
}

func TestChangingTablesAreReported(t *testing.T) {
	_, err := Skip[int](t.Context(), growing{deal(1000, 2, func(key int) int { return key % 2 })}, 2, 500, 1)
	require.ErrorIs(t, err, ErrUnstable)
}
