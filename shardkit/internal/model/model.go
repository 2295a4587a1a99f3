// Package model describes a schema to the runtime. Generated code fills it in.
package model

import "entgo.io/ent/dialect/sql/schema"

// SlotColumn stores the slot of a row whose ID does not tell it.
const SlotColumn = "entshard_slot"

// Schema is all the types of one ent package.
type Schema struct {
	Types []*Type
	// Tables are the logical tables, as ent would create them unsharded.
	Tables []*schema.Table
}

// Kind is the family of a key or ID. It decides which bytes are hashed.
type Kind string

// The kinds. Other cannot be a shard key.
const (
	Integer Kind = "integer"
	String  Kind = "string"
	UUID    Kind = "uuid"
	Other   Kind = "other"
)

// Column is a key or ID column.
type Column struct {
	// Field is the name in the ent schema, and Name the one in the database.
	Field, Name string
	Kind        Kind
}

// Type is one ent type.
type Type struct {
	Name  string
	Table string
	ID    Column
	// Key is the zero Column for a type that is not sharded. For a bound type it holds the parent's ID.
	Key Column
	// Parent is the table of the type that this one is bound to.
	Parent string
	// Broadcast says that an unsharded table has a copy on every node.
	Broadcast bool
	// Gene says that an ID carries its row's slot.
	Gene bool
	// Modulo is the number of slots where the slot is the key's remainder, and 0 where it is its hash.
	Modulo int
	// CopiesValues says that an entity keeps none of the destinations that it was scanned through.
	CopiesValues bool
	// Sorts has the default first.
	Sorts []Sort
	// KeyOf returns an entity's key. It is set where the ID does not tell the slot.
	KeyOf func(entity any) any
}

// Sort is a declared order. Its last term is the ID.
type Sort struct {
	Name  string
	Terms []Term
}

// Term is one column of a sort.
type Term struct {
	Column string
	Desc   bool
}

// Sharded reports whether the type's rows are spread over tables.
func (t *Type) Sharded() bool { return t.Key.Name != "" }

// StoresSlot reports whether the type's tables have a [SlotColumn].
func (t *Type) StoresSlot() bool { return t.Sharded() && !t.Gene }

// RoutesByID reports whether an ID alone leads to one table of a sharded type.
func (t *Type) RoutesByID() bool { return t.Gene || t.Key == t.ID }

// Type returns the type stored in a logical table, or nil for a join table or a view.
func (s *Schema) Type(table string) *Type {
	for _, t := range s.Types {
		if t.Table == table {
			return t
		}
	}
	return nil
}

// Definition returns a logical table, or nil for a view.
func (s *Schema) Definition(table string) *schema.Table {
	for _, t := range s.Tables {
		if t.Name == table {
			return t
		}
	}
	return nil
}

// Root returns the type at the top of t's chain of parents, which may be t itself.
func (s *Schema) Root(t *Type) *Type {
	for t.Parent != "" {
		t = s.Type(t.Parent)
	}
	return t
}
