// Command entshard generates sharded repositories from an ent schema.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

func main() {
	if err := newRoot().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "entshard",
		Short:         "Typed, sharded repositories for ent",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newGenerate())
	return root
}
