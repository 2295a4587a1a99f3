package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/metrics"

	"github.com/entshard/entshard/ent"
)

// A digest stands for a sequence of orders.
type digest struct{ count, chain int64 }

func (d *digest) add(o *ent.Order) {
	d.count, d.chain = d.count+1, d.chain*31+o.ID
}

// stream compares All with scans of one table in the same order, and prints All's peak heap.
func (s *shop) stream() comparison {
	all := func(ctx context.Context, each func()) (d digest, _ error) {
		for o, err := range s.repo.Order.All(ctx) {
			if err != nil {
				return d, err
			}
			if d.add(o); d.count%1000 == 0 {
				each()
			}
		}
		return d, nil
	}
	scan := func(query string) func(context.Context, int) ([]int64, error) {
		return func(ctx context.Context, _ int) ([]int64, error) {
			var d digest
			err := s.whole.each(ctx, d.add, query)
			return []int64{d.count, d.chain}, err
		}
	}
	return comparison{"All", []contender{
		{"entshard", func(ctx context.Context, round int) ([]int64, error) {
			if round > 0 {
				d, err := all(ctx, func() {})
				return []int64{d.count, d.chain}, err
			}
			// The warm-up round watches the heap, garbage included.
			runtime.GC()
			heap, peak := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}, uint64(0)
			d, err := all(ctx, func() {
				metrics.Read(heap)
				peak = max(peak, heap[0].Value.Uint64())
			})
			fmt.Printf("All: the heap peaks at %.1f MB\n", float64(peak)/1e6)
			return []int64{d.count, d.chain}, err
		}},
		{"hand-written scan of one table", scan(s.whole.from() + newestFirst)},
		{"the same with an index hint", scan(s.whole.hinted() + newestFirst)},
	}}
}
