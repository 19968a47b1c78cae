package telemetry

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"iggy-gateway/internal/iggy"
)

var (
	system = attribute.String("messaging.system", "iggy")

	seconds = metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60)
)

type instruments struct {
	meter                        metric.Meter
	requests, commands           metric.Float64Histogram
	merged                       metric.Int64Histogram
	sent, sentBytes              atomic.Int64
	consumed, consumedBytes      atomic.Int64
	leases, streams, queueEvents metric.Int64Counter
	failedSQSReceives            metric.Int64Counter
	pushes, ticks, frames        metric.Int64Counter
	requestSets                  labelCache[Request]
	commandSets                  labelCache[commandLabels]
	frameSets                    labelCache[frameLabels]
}

func (i *instruments) create(m metric.Meter) error {
	var errs []error
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := m.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	// A total is a counter that costs a request one atomic addition.
	total := func(sum *atomic.Int64, name, unit, description string, labels ...attribute.KeyValue) {
		_, err := m.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description),
			metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
				o.Observe(sum.Load(), metric.WithAttributes(labels...))
				return nil
			}))
		errs = append(errs, err)
	}
	duration := func(name, description string) metric.Float64Histogram {
		h, err := m.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description), seconds)
		errs = append(errs, err)
		return h
	}
	i.meter = m
	i.requests = duration("http.server.request.duration", "Duration of HTTP requests, apart from event streams and sockets.")
	i.commands = duration("messaging.client.operation.duration", "Duration of Iggy commands, with their retries.")
	total(&i.sent, "messaging.client.sent.messages", "{message}", "Messages that Iggy accepted.",
		system, attribute.String("messaging.operation.name", "send"))
	total(&i.consumed, "messaging.client.consumed.messages", "{message}", "Messages returned to callers.",
		system, attribute.String("messaging.operation.name", "poll"))
	total(&i.sentBytes, "iggy_gateway.sent", "By", "Payload bytes that Iggy accepted.")
	total(&i.consumedBytes, "iggy_gateway.consumed", "By", "Payload bytes returned to callers.")
	i.leases = counter("iggy_gateway.lease.events", "{event}", "What became of leases.")
	i.queueEvents = counter("iggy_gateway.queue.events", "{message}", "What became of queues' messages.")
	i.failedSQSReceives = counter("iggy_gateway.sqs.failed_receives", "{request}", "SQS receives that met an outage or a limit, and were answered with no messages.")
	i.pushes = counter("iggy_gateway.push.requests", "{request}", "Requests to the endpoints of push subscriptions.")
	i.ticks = counter("iggy_gateway.schedule.ticks", "{message}", "Messages that schedules have stored.")
	i.streams = counter("iggy_gateway.event_streams.ended", "{stream}", "Event streams and sockets that have ended.")
	i.frames = counter("iggy_gateway.socket.frames", "{frame}", "Frames that sockets have answered.")
	var err error
	i.merged, err = m.Int64Histogram("iggy_gateway.merged.requests", metric.WithUnit("{request}"),
		metric.WithDescription("HTTP requests served by one send command."), metric.WithExplicitBucketBoundaries(1, 2, 4, 8, 16, 32, 64, 128, 256))
	return errors.Join(append(errs, err)...)
}

// labelCache builds each set of attributes once. Its keys must be few.
type labelCache[K comparable] struct {
	mu   sync.RWMutex
	sets map[K]*labelSet
}

// A labelSet is one set of attributes, as a histogram and as a counter take it.
type labelSet struct {
	toRecord []metric.RecordOption
	toAdd    []metric.AddOption
}

func (c *labelCache[K]) get(key K, build func(K) []attribute.KeyValue) *labelSet {
	c.mu.RLock()
	set, ok := c.sets[key]
	c.mu.RUnlock()
	if ok {
		return set
	}
	option := metric.WithAttributeSet(attribute.NewSet(build(key)...))
	set = &labelSet{[]metric.RecordOption{option}, []metric.AddOption{option}}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sets == nil {
		c.sets = map[K]*labelSet{}
	}
	c.sets[key] = set
	return set
}

// Request describes a finished HTTP request in values of which there are few.
type Request struct {
	Method, Scheme, Route string
	Status                int
	Code                  iggy.Code
}

func (r Request) attributes() []attribute.KeyValue {
	attributes := []attribute.KeyValue{
		attribute.String("http.request.method", r.Method),
		attribute.String("url.scheme", r.Scheme),
		attribute.Int("http.response.status_code", r.Status),
	}
	if r.Route != "" {
		attributes = append(attributes, attribute.String("http.route", r.Route))
	}
	if r.Code != "" {
		attributes = append(attributes, attribute.String("iggy_gateway.problem", string(r.Code)))
	}
	if r.Status >= 500 {
		attributes = append(attributes, attribute.String("error.type", strconv.Itoa(r.Status)))
	}
	return attributes
}

// RecordRequest counts a request. An event stream is counted apart, since its duration says nothing about speed.
func (t *Telemetry) RecordRequest(ctx context.Context, r Request, took time.Duration, stream bool) {
	if stream {
		t.streams.Add(ctx, 1)
		return
	}
	t.requests.Record(ctx, took.Seconds(), t.requestSets.get(r, Request.attributes).toRecord...)
}

type commandLabels struct {
	name string
	code iggy.Code
}

func (c commandLabels) attributes() []attribute.KeyValue {
	attributes := []attribute.KeyValue{system, attribute.String("messaging.operation.name", c.name)}
	switch c.name {
	case "send":
		attributes = append(attributes, attribute.String("messaging.operation.type", "send"))
	case "poll", "blocking_poll":
		attributes = append(attributes, attribute.String("messaging.operation.type", "receive"))
	case "store_offset":
		attributes = append(attributes, attribute.String("messaging.operation.type", "settle"))
	}
	if c.code != "" {
		attributes = append(attributes, attribute.String("error.type", string(c.code)))
	}
	return attributes
}

type frameLabels struct {
	verb string
	code iggy.Code
}

func (f frameLabels) attributes() []attribute.KeyValue {
	attributes := []attribute.KeyValue{attribute.String("verb", cmp.Or(f.verb, "unknown"))}
	if f.code != "" {
		attributes = append(attributes, attribute.String("iggy_gateway.problem", string(f.code)))
	}
	return attributes
}

// RecordFrames counts frames that a socket has answered. code is empty for a result, and verb for a frame that could not be read.
func (t *Telemetry) RecordFrames(verb string, code iggy.Code, frames int) {
	if frames > 0 {
		t.frames.Add(context.Background(), int64(frames), t.frameSets.get(frameLabels{verb, code}, frameLabels.attributes).toAdd...)
	}
}

// RecordSend counts a send command that stored messages on behalf of some requests.
func (t *Telemetry) RecordSend(requests int, messages []iggy.Message) {
	bytes := 0
	for i := range messages {
		bytes += len(messages[i].Payload)
	}
	t.sent.Add(int64(len(messages)))
	t.sentBytes.Add(int64(bytes))
	t.merged.Record(context.Background(), int64(requests))
}

// RecordConsumed counts messages that a caller was given.
func (t *Telemetry) RecordConsumed(messages, bytes int) {
	t.consumed.Add(int64(messages))
	t.consumedBytes.Add(int64(bytes))
}

// RecordLease counts a step in the life of a lease.
func (t *Telemetry) RecordLease(event string) {
	t.leases.Add(context.Background(), 1, metric.WithAttributes(attribute.String("event", event)))
}

// RecordQueueEvent counts a step in the life of some of a queue's messages.
func (t *Telemetry) RecordQueueEvent(event string, messages int) {
	t.queueEvents.Add(context.Background(), int64(messages), metric.WithAttributes(attribute.String("event", event)))
}

// RecordFailedSQSReceive counts a receive whose error its caller was not shown.
func (t *Telemetry) RecordFailedSQSReceive(code string) {
	t.failedSQSReceives.Add(context.Background(), 1, metric.WithAttributes(attribute.String("code", code)))
}

// RecordPush counts a request to a subscription's endpoint.
func (t *Telemetry) RecordPush(subscription, outcome string) {
	t.pushes.Add(context.Background(), 1, metric.WithAttributes(attribute.String("subscription", subscription), attribute.String("outcome", outcome)))
}

// RecordTick counts a message that a schedule has stored.
func (t *Telemetry) RecordTick(schedule string) {
	t.ticks.Add(context.Background(), 1, metric.WithAttributes(attribute.String("schedule", schedule)))
}

// Gauge registers a value that is read whenever metrics are collected.
func (t *Telemetry) Gauge(name, unit, description string, read func() int) error {
	_, err := t.meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description), observing(read))
	return err
}

// Total is Gauge for a value that only rises.
func (t *Telemetry) Total(name, unit, description string, read func() int) error {
	_, err := t.meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description), observing(read))
	return err
}

func observing(read func() int) metric.Int64ObservableOption {
	return metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
		o.Observe(int64(read()))
		return nil
	})
}
