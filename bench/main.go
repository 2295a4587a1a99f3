// Command bench times the generated API beside other ways to get the same rows, and prints ratios.
// It needs ENTSHARD_MYSQL_DSN; `make bench` starts a server and runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"time"
)

type options struct {
	orders, nodes, tables int
	skewed, keep          bool
	budget                time.Duration
	only, profile         string
}

func main() {
	var o options
	flag.IntVar(&o.orders, "orders", 2_000_000, "number of orders")
	flag.IntVar(&o.nodes, "nodes", 4, "number of databases")
	flag.IntVar(&o.tables, "tables", 16, "number of tables over all databases")
	flag.BoolVar(&o.skewed, "skewed", false, "give each table its own time range")
	flag.BoolVar(&o.keep, "keep", false, "keep the databases for the next run")
	flag.DurationVar(&o.budget, "time", 4*time.Second, "time per comparison, beyond its first seven rounds")
	flag.StringVar(&o.only, "only", "", "run only the comparisons that match this regular expression")
	flag.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile of the comparisons to this file")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) (err error) {
	only, err := regexp.Compile(o.only)
	if err != nil {
		return err
	}
	s, err := openShop(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	comparisons, err := s.comparisons(ctx)
	if err != nil {
		return err
	}
	if o.profile != "" {
		file, err := os.Create(o.profile)
		if err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	fmt.Printf("%s, %d orders, %d tables on %d nodes, skewed: %t. Medians; a ratio is the other's time over entshard's.\n\n", s.version, o.orders, o.tables, o.nodes, o.skewed)
	for _, c := range comparisons {
		if only.MatchString(c.name) {
			if err := c.measure(ctx, o.budget); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	return nil
}
