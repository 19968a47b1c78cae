// Package telemetry sets up OpenTelemetry and holds the gateway's instruments.
// No attribute holds a credential, and no metric's label holds anything that a caller chooses.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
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
	tracer   trace.Tracer
	shutdown []func(context.Context) error
	instruments
}

// exported reports whether the OTEL_* variables ask for a signal. The SDK's own default
// would send to localhost, and log failures, on machines that have no collector.
func exported(signal string) bool {
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return false
	}
	if exporter := os.Getenv("OTEL_" + signal + "_EXPORTER"); exporter != "" {
		return !slices.Contains([]string{"none", "prometheus"}, exporter)
	}
	return os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" || os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT") != ""
}

// New reads the OTEL_* variables and starts what they ask for.
func New(ctx context.Context, version string) (*Telemetry, error) {
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", scope), attribute.String("service.version", version)),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("reading OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scrape, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	t := &Telemetry{Metrics: promhttp.HandlerFor(registry, promhttp.HandlerOpts{})}
	options := []sdkmetric.Option{sdkmetric.WithResource(service), sdkmetric.WithReader(scrape)}

	if exported("TRACES") {
		exporter, err := autoexport.NewSpanExporter(ctx)
		if err != nil {
			return nil, fmt.Errorf("setting up traces from the OTEL_* variables: %w", err)
		}
		traces := sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(exporter))
		t.tracer, t.shutdown = traces.Tracer(scope), append(t.shutdown, traces.Shutdown)
	} else {
		options = append(options, sdkmetric.WithExemplarFilter(exemplar.AlwaysOffFilter))
	}
	if exported("METRICS") {
		push, err := autoexport.NewMetricReader(ctx)
		if err != nil {
			return nil, fmt.Errorf("setting up metrics from the OTEL_* variables: %w", err)
		}
		options = append(options, sdkmetric.WithReader(push))
	}
	metrics := sdkmetric.NewMeterProvider(options...)
	t.shutdown = append(t.shutdown, metrics.Shutdown)
	return t, t.create(metrics.Meter(scope))
}

// Shutdown sends what is still buffered.
func (t *Telemetry) Shutdown(ctx context.Context) error {
	var errs []error
	for _, shutdown := range t.shutdown {
		errs = append(errs, shutdown(ctx))
	}
	return errors.Join(errs...)
}
