// Package merge holds the one k-way merge that all reads across tables use.
package merge

import (
	"container/heap"
	"iter"
)

// Sorted yields the items of sorted lists in order, each with the index of its list.
func Sorted[T any](lists [][]T, compare func(a, b T) int) iter.Seq2[int, T] {
	return func(yield func(int, T) bool) {
		h := &heads[T]{compare: compare, runs: make([]run[T], 0, len(lists))}
		for i, list := range lists {
			if len(list) > 0 {
				h.runs = append(h.runs, run[T]{i, list})
			}
		}
		for heap.Init(h); len(h.runs) > 0; {
			first := &h.runs[0]
			if !yield(first.list, first.rest[0]) {
				return
			}
			if first.rest = first.rest[1:]; len(first.rest) > 0 {
				heap.Fix(h, 0)
			} else {
				heap.Pop(h)
			}
		}
	}
}

type run[T any] struct {
	list int
	rest []T
}

// heads is a heap of non-empty runs, by their first item.
type heads[T any] struct {
	runs    []run[T]
	compare func(a, b T) int
}

func (h *heads[T]) Len() int           { return len(h.runs) }
func (h *heads[T]) Less(i, j int) bool { return h.compare(h.runs[i].rest[0], h.runs[j].rest[0]) < 0 }
func (h *heads[T]) Swap(i, j int)      { h.runs[i], h.runs[j] = h.runs[j], h.runs[i] }
func (h *heads[T]) Push(x any)         { h.runs = append(h.runs, x.(run[T])) }

func (h *heads[T]) Pop() any {
	h.runs = h.runs[:len(h.runs)-1]
	return nil
}
