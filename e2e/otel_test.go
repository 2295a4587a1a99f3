package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/entshard/entshard/shardkit/operator"
	"github.com/entshard/entshard/shardkit/otelshard"
	market "github.com/entshard/entshard/tests/market/repo"
	"github.com/entshard/entshard/tests/testdb"
)

func TestOpenTelemetry(t *testing.T) {
	spans, reader, cfg := tracetest.NewSpanRecorder(), metric.NewManualReader(), testdb.MySQL.Config(t, 2, 2)
	traces := trace.NewTracerProvider(trace.WithSpanProcessor(spans))
	cfg.Observer = must(otelshard.New(traces, metric.NewMeterProvider(metric.WithReader(reader))))
	schema := *market.Schema()
	schema.Indexes = nil
	for _, ix := range market.Schema().Indexes {
		if ix.Name == "Order.order_no" || ix.Name == "Listing.category" {
			schema.Indexes = append(schema.Indexes, ix)
		}
	}
	o := must(operator.Open(t.Context(), cfg, &schema))
	defer o.Close()
	must(o.Migrate(t.Context(), operator.MigrateOptions{Execute: true}))
	r := must(market.Open(t.Context(), cfg))
	defer r.Close()
	require.NoError(t, o.Sync(t.Context(), operator.SyncOptions{Once: true}))

	ctx, request := traces.Tracer("").Start(t.Context(), "request")
	require.NoError(t, r.Order.Create(1).SetOrderNo("private").Exec(ctx))
	require.Error(t, r.Order.Create(1).SetOrderNo("private").Exec(ctx))
	failed := spans.Ended()[len(spans.Ended())-1]
	require.Equal(t, "Order.Create", failed.Name())
	require.Equal(t, trace.Status{Code: codes.Error, Description: "node " + must(r.Order.Locate(ctx, 1)).Node + ": write: MySQL error 1062"}, failed.Status())
	for _, span := range spans.Ended() {
		require.NotContains(t, fmt.Sprint(span.Attributes(), span.Status(), span.Events()), "private")
	}

	spans.Reset()
	must(r.Order.SeekPage(ctx, "", 5))
	ended := spans.Ended()
	require.Len(t, ended, 3, "a statement on each of two nodes, and the call")
	call := ended[2]
	require.Equal(t, []any{"Order.SeekPage", request.SpanContext()}, []any{call.Name(), call.Parent()})
	require.Subset(t, call.Attributes(), []attribute.KeyValue{attribute.Int("entshard.rounds", 1), attribute.StringSlice("entshard.tables", []string{"orders_0000", "orders_0001"})})
	for _, statement := range ended[:2] {
		require.Equal(t, call.SpanContext(), statement.Parent())
		require.Regexp(t, "^SELECT db[01]$", statement.Name())
		require.Contains(t, fmt.Sprint(statement.Attributes()), "FROM `orders_000")
	}

	var names []string
	require.Eventually(t, func() bool {
		var data metricdata.ResourceMetrics
		require.NoError(t, reader.Collect(ctx, &data))
		names = nil
		for _, m := range data.ScopeMetrics[0].Metrics {
			names = append(names, m.Name)
		}
		return slices.Contains(names, "entshard.index.lag")
	}, 30*time.Second, 100*time.Millisecond)
	require.Subset(t, names, []string{"entshard.call.duration", "entshard.pool.connections", "entshard.pool.max", "entshard.pool.waited"})
}
