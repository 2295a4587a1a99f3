package slot

import (
	"math"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/entshard/entshard/shardkit/internal/model"
)

type (
	namedInt    uint16
	namedString string
)

// TestStoredSlots pins the stored format. A failure here means that existing rows would be lost.
func TestStoredSlots(t *testing.T) {
	id := uuid.MustParse("019b76da-a800-7000-8000-0000000003df")
	integer, text, uuids := Hash(model.Integer, 1024), Hash(model.String, 1024), Hash(model.UUID, 1024)
	for i, c := range []struct {
		slotOf Func
		values []any
		want   int
	}{
		{integer, []any{42, int8(42), int64(42), uint64(42), namedInt(42), new(42)}, 991},
		{integer, []any{0}, 955},
		{integer, []any{-1, uint64(math.MaxUint64)}, 713},
		{text, []any{"", "  "}, 0xef46db3751d8e999 % 1024},
		{text, []any{"abc", "abc ", namedString("abc"), []byte("abc")}, 0x44bc2cf5ad770999 % 1024},
		{text, []any{"订单"}, 337},
		{uuids, []any{id, &id, id.String(), id[:], "019B76DA-A800-7000-8000-0000000003DF"}, 209},
		{Modulo(4), []any{-1, 7, uint64(math.MaxUint64)}, 3},
		{Modulo(3), []any{int64(math.MinInt64), -2}, 1},
		{Gene(model.Integer, 1024), []any{5<<10 | 991}, 991},
		{Gene(model.UUID, 1024), []any{id, id.String()}, 991},
		{Gene(model.Integer, 12), []any{0, -1, 12, uint64(math.MaxUint64)}, None},
		{Gene(model.UUID, 1024), []any{uuid.Nil, uuid.MustParse("019b76da-a800-7000-8000-000000000400")}, None},
	} {
		for _, value := range c.values {
			got, ok := c.slotOf(value)
			require.True(t, ok, "case %d: %v", i, value)
			require.Equal(t, c.want, got, "case %d: %v", i, value)
		}
	}
}

func TestValuesOfAnotherTypeHaveNoSlot(t *testing.T) {
	for _, value := range []any{"42", 42.0, nil, struct{}{}} {
		for _, slotOf := range []Func{Hash(model.Integer, 1024), Modulo(4), Gene(model.Integer, 1024)} {
			_, ok := slotOf(value)
			require.False(t, ok, "%v", value)
		}
	}
	_, ok := Hash(model.String, 1024)(42)
	require.False(t, ok)
}
