// Command shop seeds orders and shows each repository call with the tables that it touched. It runs
// on SQLite files in a temporary folder, or with --config on MySQL.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"

	"github.com/entshard/entshard/repo"
	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/embedded"
)

func main() {
	config := flag.String("config", "", "a shards.yaml with MySQL nodes, in place of temporary SQLite files")
	orders := flag.Int("orders", 50_000, "the number of orders to fill the shop up to")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Stdout, *config, *orders)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer, config string, orders int) (err error) {
	var cfg shardkit.Config
	if config != "" {
		cfg, err = shardkit.LoadConfig(config)
	} else {
		var dir string
		if dir, err = os.MkdirTemp("", "shop"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		cfg, err = embedded.Config(dir)
	}
	if err != nil {
		return err
	}
	r, err := repo.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	if err := r.Migrate(ctx); err != nil {
		return err
	}
	if err := seed(ctx, out, r, orders); err != nil {
		return err
	}
	return tour(ctx, out, r)
}
