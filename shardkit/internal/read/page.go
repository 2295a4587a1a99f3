package read

import (
	"context"
	"fmt"
	"slices"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/internal/order"
	"github.com/entshard/entshard/shardkit/internal/selection"
)

// nearKeys is the number of keys per table that are cheaper to merge than to skip by one more round
// of selection.
const nearKeys = 100

// A Page is a page of scanned rows.
type Page = shardkit.Page[Row]

// Seek returns the page that a cursor leads to.
func (r *Reader) Seek(ctx context.Context, cursor shardkit.Cursor, size int) (Page, error) {
	from, err := r.Sort.Decode(cursor)
	if err != nil {
		return Page{}, err
	}
	walker, gap := r, from.Gap
	if from.Backward {
		reversed := *r
		reversed.Sort, gap.Before = r.Sort.Reverse(), !gap.Before
		walker = &reversed
	}
	var page Page
	more := false
	if offTheEnd := gap.Key == nil && from.AtEnd != from.Backward; !offTheEnd {
		if page.Items, more, err = walker.after(ctx, gap, size); err != nil {
			return Page{}, err
		}
	}
	if page.HasNext, page.HasPrev = more, from.RowsBehind; from.Backward {
		page.HasNext, page.HasPrev = page.HasPrev, page.HasNext
		slices.Reverse(page.Items)
	}
	return r.withCursors(page, from), nil
}

// withCursors sets the cursors to the gaps around the page. An empty page is one gap: where it was sought.
func (r *Reader) withCursors(page Page, sought order.Position) Page {
	sought.Gap.FewTies, sought.Gap.Pace = false, 0 // they held for one direction
	next := order.Position{Gap: sought.Gap, AtEnd: sought.AtEnd, RowsBehind: page.HasPrev}
	prev := order.Position{Gap: sought.Gap, AtEnd: sought.AtEnd, RowsBehind: page.HasNext, Backward: true}
	if n := len(page.Items); n > 0 {
		first, last := page.Items[0].Key, page.Items[n-1].Key
		fewTies, pace := !r.Sort.Tied(first, last), r.Sort.Pace(first, last, n)
		next = order.Position{Gap: order.Gap{Key: last, FewTies: fewTies, Pace: pace}, RowsBehind: true}
		prev = order.Position{Gap: order.Gap{Key: first, Before: true, FewTies: fewTies, Pace: pace}, RowsBehind: true, Backward: true}
	}
	page.Next, page.Prev = r.Sort.Encode(next), r.Sort.Encode(prev)
	return page
}

// At returns the page at an offset, as of one snapshot per node.
func (r *Reader) At(ctx context.Context, offset, size int) (page Page, err error) {
	if r.Guide != nil {
		return r.guidedAt(ctx, offset, size)
	}
	if r.Lock != "" && len(r.Plan.Targets) > 1 {
		return Page{}, fmt.Errorf("%w: a page by offset can lock rows only within one table", shardkit.ErrCrossShard)
	}
	ix := r.rank()
	if offset <= 2*nearKeys*len(r.Plan.Targets) {
		ix = nil
	}
	if len(r.Plan.Targets) == 1 && ix == nil {
		return r.atInOneTable(ctx, offset, size)
	}
	if page, found, err := r.atTheStart(ctx, offset, size); found || err != nil {
		return page, err
	}
	err = r.frozen(ctx, func(r *Reader) (err error) {
		skipped := 0
		if ix != nil {
			if r.floors, skipped, err = r.Ranks.Skip(ctx, r, ix, offset); err != nil {
				return err
			}
		}
		page, err = r.selectPage(ctx, offset, skipped, size)
		return err
	})
	return page, err
}

// atTheStart tries to find a page in one statement per node, which is a snapshot by itself.
func (r *Reader) atTheStart(ctx context.Context, offset, size int) (page Page, found bool, err error) {
	stages, end := r.Plan.Stages(r.Sort, order.Gap{}), offset+size
	if offset > spareRows || len(stages) != 1 || len(stages[0]) < 2 || !r.fitsOneUnion() || !r.fewToSpare(stages[0], end+1) {
		return Page{}, false, nil
	}
	rows, all, err := r.atOnce(ctx, branch{}, stages[0], end+1)
	if err != nil || len(rows) <= end && !all {
		return Page{}, false, err
	}
	page = Page{Items: rows[min(offset, len(rows)):min(end, len(rows))], HasPrev: offset > 0 && len(rows) > 0, HasNext: len(rows) > end}
	return r.withCursors(page, order.Position{AtEnd: offset > 0}), true, nil
}

func (r *Reader) atInOneTable(ctx context.Context, offset, size int) (page Page, err error) {
	page.Items, page.HasNext, err = r.direct(ctx, branch{offset: offset, keysFirst: offset > nearKeys && r.Lock == ""}, size)
	// An empty answer does not tell whether rows lie before the offset.
	if page.HasPrev = offset > 0; err == nil && offset > 0 && len(page.Items) == 0 && r.Lock == "" {
		page.HasPrev, err = r.Exist(ctx)
	}
	return r.withCursors(page, order.Position{AtEnd: offset > 0}), err
}

func (r *Reader) selectPage(ctx context.Context, offset, skipped, size int) (page Page, err error) {
	var keys []Row
	left := offset - skipped
	for _, targets := range r.Plan.Stages(r.Sort, order.Gap{}) {
		found, skipped, err := r.keysAt(ctx, targets, left, size+1-len(keys))
		if err != nil {
			return Page{}, err
		}
		if keys, left = append(keys, found...), left-skipped; len(keys) > size {
			break
		}
	}
	page.HasPrev, page.HasNext = left < offset, len(keys) > size
	if page.Items, err = r.fetch(ctx, keys[:min(size, len(keys))]); err != nil {
		return Page{}, err
	}
	return r.withCursors(page, order.Position{AtEnd: offset > 0}), nil
}

// keysAt returns up to n keys at an offset among the targets' rows, and how many rows it skipped.
func (r *Reader) keysAt(ctx context.Context, targets []int, offset, n int) (keys []Row, skipped int, err error) {
	near, err := selection.Skip[order.Key](ctx, tables{r, targets}, len(targets), offset, nearKeys)
	if err != nil || len(near.Live) == 0 {
		return nil, near.Skipped, err
	}
	branches := make([]branch, len(near.Live))
	for i, live := range near.Live {
		branches[i] = branch{target: targets[live], after: r.past(targets[live], near.After)}
	}
	keys, err = r.firstKeys(ctx, branches, near.Offset+n)
	passed := min(near.Offset, len(keys))
	return keys[passed:], near.Skipped + passed, err
}

// past returns the gap after a key, or after a target's floor if that is further.
func (r *Reader) past(target int, key *order.Key) order.Gap {
	if r.floors != nil && r.floors[target] != nil && (key == nil || r.Sort.Compare(r.floors[target], *key) > 0) {
		key = &r.floors[target]
	}
	return gapAfter(key)
}

func gapAfter(key *order.Key) order.Gap {
	if key == nil {
		return order.Gap{}
	}
	return order.Gap{Key: *key}
}

// tables lets a selection probe and count some of the plan's targets.
type tables struct {
	*Reader
	targets []int
}

func (t tables) Compare(a, b order.Key) int { return t.Sort.Compare(a, b) }

func (t tables) Probe(ctx context.Context, probes []selection.Probe[order.Key]) ([]*order.Key, error) {
	branches := make([]branch, len(probes))
	for i, p := range probes {
		branches[i] = branch{target: t.targets[p.Table], after: t.past(t.targets[p.Table], p.After), offset: p.Skip, limit: 1}
	}
	lists, err := t.rows(ctx, branches, false)
	keys := make([]*order.Key, len(lists))
	for i, list := range lists {
		if len(list) > 0 {
			keys[i] = &list[0].Key
		}
	}
	return keys, err
}

func (t tables) Count(ctx context.Context, ranges []selection.Range[order.Key]) ([]int, error) {
	branches := make([]branch, len(ranges))
	for i, r := range ranges {
		branches[i] = branch{target: t.targets[r.Table], after: t.past(t.targets[r.Table], r.After), upTo: gapAfter(r.UpTo).Key}
	}
	return t.counts(ctx, branches, "*")
}
