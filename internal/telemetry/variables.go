package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// This file reads the OTEL_* variables as OpenTelemetry prescribes: names in any case, lists where it has them,
// and a warning, never a failure, for a value that cannot be used.

// listIn returns the distinct names in a variable, in lower case.
func listIn(variable string) (names []string) {
	for name := range strings.SplitSeq(strings.ToLower(os.Getenv(variable)), ",") {
		if name = strings.TrimSpace(name); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// A signal is traces or metrics, with the ways to export it.
type signal[Exporter any] struct {
	name                        string
	overHTTP, overGRPC, console func(context.Context) (Exporter, error)
	// needless names ask for nothing more than there is anyway.
	needless []string
}

var traceSignal = signal[sdktrace.SpanExporter]{
	name:     "TRACES",
	overHTTP: func(ctx context.Context) (sdktrace.SpanExporter, error) { return otlptracehttp.New(ctx) },
	overGRPC: func(ctx context.Context) (sdktrace.SpanExporter, error) { return otlptracegrpc.New(ctx) },
	console:  func(context.Context) (sdktrace.SpanExporter, error) { return stdouttrace.New() },
	needless: []string{"none"},
}

var metricSignal = signal[sdkmetric.Exporter]{
	name:     "METRICS",
	overHTTP: func(ctx context.Context) (sdkmetric.Exporter, error) { return otlpmetrichttp.New(ctx) },
	overGRPC: func(ctx context.Context) (sdkmetric.Exporter, error) { return otlpmetricgrpc.New(ctx) },
	console:  func(context.Context) (sdkmetric.Exporter, error) { return stdoutmetric.New() },
	needless: []string{"none", "prometheus"},
}

// exporters starts those that the variables ask for.
func (s *signal[Exporter]) exporters(ctx context.Context, logger *slog.Logger) (started []Exporter) {
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil
	}
	variable := "OTEL_" + s.name + "_EXPORTER"
	names := listIn(variable)
	// The SDK's own default would send to localhost, and log failures, on machines that have no collector.
	if len(names) == 0 && s.otlpSetting("ENDPOINT") != "" {
		names = []string{"otlp"}
	}
	for _, name := range names {
		if slices.Contains(s.needless, name) {
			continue
		}
		exporter, err := s.start(ctx, name, logger)
		if err != nil {
			logger.Warn("an exporter is left out", "variable", variable, "error", err)
			continue
		}
		started = append(started, exporter)
	}
	return started
}

func (s *signal[Exporter]) otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+s.name+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

func (s *signal[Exporter]) start(ctx context.Context, name string, logger *slog.Logger) (none Exporter, _ error) {
	protocol := strings.ToLower(s.otlpSetting("PROTOCOL"))
	switch {
	case name == "console", name == "logging":
		return s.console(ctx)
	case name != "otlp":
		return none, fmt.Errorf("%q is not one of otlp, console and none", name)
	case protocol == "grpc":
		return s.overGRPC(ctx)
	case !slices.Contains([]string{"", "http/protobuf", "http/json"}, protocol):
		logger.Warn("the OTLP protocol is not supported, so http/protobuf is used", "protocol", protocol)
	}
	return s.overHTTP(ctx)
}

// chosenPropagator returns what OTEL_PROPAGATORS asks for, or nil for the default.
func chosenPropagator(logger *slog.Logger) propagation.TextMapPropagator {
	names := slices.DeleteFunc(listIn("OTEL_PROPAGATORS"), func(name string) bool {
		_, err := autoprop.TextMapPropagator(name)
		if err != nil {
			logger.Warn("a propagator is left out", "variable", "OTEL_PROPAGATORS", "error", err)
		}
		return err != nil
	})
	if len(names) == 0 {
		return nil
	}
	propagator, _ := autoprop.TextMapPropagator(names...) // each name has been tried
	return propagator
}
