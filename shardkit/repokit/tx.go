package repokit

import "context"

// Tx runs work in an ent transaction on the node of a key. It commits if work returns nil, and rolls
// back if it fails or panics.
func Tx[T interface {
	Commit() error
	Rollback() error
}](ctx context.Context, c *Cluster, t *Type, key any, begin func(context.Context) (T, error), work func(T) error) error {
	table, _, err := locate(ctx, c, t, key)
	if err != nil {
		return err
	}
	tx, err := begin(c.TxContext(ctx, table.Node))
	if err != nil {
		return err
	}
	committed := false
	defer func() {
		if !committed {
			_ = tx.Rollback() // the failure that led here is the one to report
		}
	}()
	if err := work(tx); err != nil {
		return err
	}
	err = tx.Commit()
	committed = err == nil
	return err
}
