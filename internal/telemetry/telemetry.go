// Package telemetry sets up OpenTelemetry and holds the gateway's instruments.
// No attribute holds a credential, and no metric's label holds anything that a caller chooses.
package telemetry

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/exemplar"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const scope = "iggy-gateway"

// Telemetry is one gateway's traces and metrics.
type Telemetry struct {
	// Metrics serves the metrics in Prometheus's format.
	Metrics http.Handler
	// tracer is nil unless traces are exported, so that requests then pay nothing for them.
	tracer trace.Tracer
	// propagator is nil for the default, W3C's.
	propagator propagation.TextMapPropagator
	shutdown   []func(context.Context) error
	instruments
}

// New reads the OTEL_* variables and starts what they ask for. It warns of those that it cannot use.
func New(ctx context.Context, version string, logger *slog.Logger) (*Telemetry, error) {
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", scope), attribute.String("service.version", version)),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		logger.Warn("some attributes are left out", "variable", "OTEL_RESOURCE_ATTRIBUTES", "error", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scrape, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	t := &Telemetry{Metrics: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), propagator: chosenPropagator(logger)}
	options := []sdkmetric.Option{sdkmetric.WithResource(service), sdkmetric.WithReader(scrape)}

	if exporters := traceSignal.exporters(ctx, logger); len(exporters) > 0 {
		t.startTracing(service, exporters)
	} else {
		options = append(options, sdkmetric.WithExemplarFilter(exemplar.AlwaysOffFilter))
	}
	for _, exporter := range metricSignal.exporters(ctx, logger) {
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	metrics := sdkmetric.NewMeterProvider(options...)
	t.shutdown = append(t.shutdown, metrics.Shutdown)
	return t, t.create(metrics.Meter(scope))
}

func (t *Telemetry) startTracing(service *resource.Resource, exporters []sdktrace.SpanExporter) {
	options := []sdktrace.TracerProviderOption{sdktrace.WithResource(service)}
	for _, exporter := range exporters {
		options = append(options, sdktrace.WithBatcher(exporter))
	}
	traces := sdktrace.NewTracerProvider(options...)
	t.tracer = traces.Tracer(scope)
	t.shutdown = append(t.shutdown, traces.Shutdown)
}

// Shutdown sends what is still buffered.
func (t *Telemetry) Shutdown(ctx context.Context) error {
	var errs []error
	for _, shutdown := range t.shutdown {
		errs = append(errs, shutdown(ctx))
	}
	return errors.Join(errs...)
}
