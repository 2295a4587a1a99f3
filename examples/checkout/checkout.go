// Package checkout is a small service on the repositories. Its tests show how to unit-test such a
// service with shardmock, and no database.
package checkout

import (
	"context"
	"errors"

	"github.com/entshard/entshard/ent"
	"github.com/entshard/entshard/ent/order"
	"github.com/entshard/entshard/repo"
)

// ErrNotPayable is an order that does not exist, is another user's, or is no longer new.
var ErrNotPayable = errors.New("the order cannot be paid")

// Service takes orders and payments.
type Service struct{ Repo *repo.Repo }

// Place stores a new order.
func (s Service) Place(ctx context.Context, userID, cents int64) (*ent.Order, error) {
	return s.Repo.Order.Create(userID).SetAmount(cents).Save(ctx)
}

// Pay marks a user's new order as paid.
func (s Service) Pay(ctx context.Context, userID, orderID int64) error {
	err := s.Repo.Order.Update(orderID).Where(order.UserID(userID), order.StatusEQ(order.StatusNew)).SetStatus(order.StatusPaid).Exec(ctx)
	if ent.IsNotFound(err) {
		return ErrNotPayable
	}
	return err
}

// Recent returns a user's last orders, and whether there are more.
func (s Service) Recent(ctx context.Context, userID int64) ([]*ent.Order, bool, error) {
	page, err := s.Repo.Order.ListByUser(ctx, userID, "", 2)
	return page.Items, page.HasNext, err
}

// Unpaid counts the new orders of all users.
func (s Service) Unpaid(ctx context.Context) (int, error) {
	return s.Repo.Order.Where(order.StatusEQ(order.StatusNew)).Count(ctx)
}
