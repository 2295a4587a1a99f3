// Package kinds holds the Go types and context values of the zoo schema.
package kinds

import (
	"context"
	"database/sql/driver"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/google/uuid"
)

// AccountID is a named integer.
type AccountID int64

// Verified is a named bool.
type Verified bool

// Owner is a named string.
type Owner string

// Version is a struct that is stored as the text "major.minor", and so sorts as text.
type Version struct{ Major, Minor int }

// Value implements driver.Valuer.
func (v Version) Value() (driver.Value, error) { return fmt.Sprintf("%d.%d", v.Major, v.Minor), nil }

// Scan implements sql.Scanner.
func (v *Version) Scan(src any) error {
	_, err := fmt.Fscanf(strings.NewReader(fmt.Sprintf("%s", src)), "%d.%d", &v.Major, &v.Minor)
	return err
}

// A Viewer is who acts. It counts how often each kind of rule ran for it.
type Viewer struct {
	Name string
	// Tenant, if set, is put on every mutation by a hook.
	Tenant uuid.UUID
	// SeesDeleted turns soft deletes off.
	SeesDeleted bool

	Policies, Interceptors, Traversers, Hooks atomic.Int64
}

type viewerKey struct{}

// Context returns a context in which the viewer acts.
func (v *Viewer) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, viewerKey{}, v)
}

// ViewerOf returns the context's viewer, or one with no name.
func ViewerOf(ctx context.Context) *Viewer {
	if v, ok := ctx.Value(viewerKey{}).(*Viewer); ok {
		return v
	}
	return &Viewer{}
}
