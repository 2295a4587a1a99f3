package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

const (
	leastRounds = 5
	mostInputs  = 1000
	heavy       = 100 * time.Millisecond
)

// A comparison is one job, done by entshard first and then by others.
type comparison struct {
	name       string
	contenders []contender
}

// A contender does the job on an input, and returns numbers that identify its answer.
type contender struct {
	name string
	run  func(ctx context.Context, input int) ([]int64, error)
}

// A result is a contender's median time.
type result struct {
	contender    string
	milliseconds float64
}

// round runs the contenders in random order, and fails if their answers differ.
func (c comparison) round(ctx context.Context, number int) (took []time.Duration, err error) {
	const stride = 7 // spreads the inputs over all depths
	took, answers := make([]time.Duration, len(c.contenders)), make([][]int64, len(c.contenders))
	for _, i := range rand.Perm(len(c.contenders)) {
		began := time.Now()
		if answers[i], err = c.contenders[i].run(ctx, number*stride); err != nil {
			return nil, fmt.Errorf("%s: %w", c.contenders[i].name, err)
		}
		if took[i] = time.Since(began); took[i] > heavy {
			// The server may still be working on statements that were abandoned.
			time.Sleep(heavy)
		}
	}
	for i, answer := range answers {
		if strings.HasPrefix(c.contenders[i].name, floor) {
			continue
		}
		if len(answer) == 0 || !slices.Equal(answer, answers[0]) {
			return nil, fmt.Errorf("%s answered %v, and entshard %v", c.contenders[i].name, answer, answers[0])
		}
	}
	return took, nil
}

func (c comparison) measure(ctx context.Context, budget time.Duration) (results []result, err error) {
	times := make([][]time.Duration, len(c.contenders))
	// Only inputs that have been run before are timed, so that no contender's pages come from the disk.
	inputs := 0
	for began := time.Now(); inputs == 0 || inputs < mostInputs && time.Since(began) < budget/2; inputs++ {
		if _, err := c.round(ctx, inputs); err != nil {
			return nil, err
		}
	}
	for round, began := 0, time.Now(); round < leastRounds || time.Since(began) < budget; round++ {
		took, err := c.round(ctx, round%inputs)
		if err != nil {
			return nil, err
		}
		for i := range times {
			times[i] = append(times[i], took[i])
		}
	}
	fmt.Printf("%s (%d rounds)\n", c.name, len(times[0]))
	for i, who := range c.contenders {
		results = append(results, result{who.name, median(times[i]) * 1000})
		fmt.Printf("  %-44s %10.3f ms %8.2f×\n", who.name, results[i].milliseconds, results[i].milliseconds/results[0].milliseconds)
	}
	return results, nil
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds()
}
