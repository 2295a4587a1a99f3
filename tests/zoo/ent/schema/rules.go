package schema

import (
	"context"
	"time"

	"entgo.io/ent"
	"github.com/google/uuid"

	gen "github.com/entshard/entshard/tests/zoo/ent"
	"github.com/entshard/entshard/tests/zoo/ent/doc"
	"github.com/entshard/entshard/tests/zoo/ent/hook"
	"github.com/entshard/entshard/tests/zoo/ent/intercept"
	"github.com/entshard/entshard/tests/zoo/ent/privacy"
	"github.com/entshard/entshard/tests/zoo/kinds"
)

// Policy lets a viewer read public docs and their own, and change only their own.
func (Doc) Policy() ent.Policy {
	return privacy.Policy{
		Query: privacy.QueryPolicy{privacy.DocQueryRuleFunc(func(ctx context.Context, q *gen.DocQuery) error {
			viewer := kinds.ViewerOf(ctx)
			if viewer.Policies.Add(1); viewer.Name == "" {
				return privacy.Denyf("no viewer")
			}
			q.Where(doc.Or(doc.Public(true), doc.Author(viewer.Name)))
			return privacy.Skip
		})},
		Mutation: privacy.MutationPolicy{privacy.DocMutationRuleFunc(func(ctx context.Context, m *gen.DocMutation) error {
			viewer := kinds.ViewerOf(ctx)
			if viewer.Policies.Add(1); viewer.Name == "" {
				return privacy.Denyf("no viewer")
			}
			if !m.Op().Is(ent.OpCreate) {
				m.Where(doc.Author(viewer.Name))
			}
			return privacy.Skip
		})},
	}
}

// Interceptors hide soft-deleted docs.
func (Doc) Interceptors() []ent.Interceptor {
	return []ent.Interceptor{
		intercept.TraverseDoc(func(ctx context.Context, q *gen.DocQuery) error {
			viewer := kinds.ViewerOf(ctx)
			if viewer.Traversers.Add(1); !viewer.SeesDeleted {
				q.Where(doc.DeletedAtIsNil())
			}
			return nil
		}),
		intercept.Func(func(ctx context.Context, _ intercept.Query) error {
			kinds.ViewerOf(ctx).Interceptors.Add(1)
			return nil
		}),
	}
}

// Hooks put the viewer's tenant on each mutation, and turn deletes into updates.
func (Doc) Hooks() []ent.Hook {
	return []ent.Hook{func(next ent.Mutator) ent.Mutator {
		return hook.DocFunc(func(ctx context.Context, m *gen.DocMutation) (ent.Value, error) {
			viewer := kinds.ViewerOf(ctx)
			if viewer.Hooks.Add(1); viewer.Tenant != uuid.Nil {
				m.SetTenantID(viewer.Tenant)
			}
			if viewer.SeesDeleted || !m.Op().Is(ent.OpDelete|ent.OpDeleteOne) {
				return next.Mutate(ctx, m)
			}
			m.Where(doc.DeletedAtIsNil())
			m.SetOp(ent.OpUpdate)
			m.SetDeletedAt(time.Now())
			return m.Client().Mutate(ctx, m)
		})
	}}
}
