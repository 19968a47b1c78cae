package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"
)

// configured returns the rig with another gateway, which has a configuration file. The caller stops that.
func (r *rig) configured(yaml string) (*rig, error) {
	file := filepath.Join(r.folder, "gateway.yaml")
	if err := os.WriteFile(file, fmt.Appendf(nil, "accounts: {bench: {token: %q}}\n%s", r.accessToken, yaml), 0o600); err != nil {
		return nil, err
	}
	other := *r
	return &other, other.startGateway("--config", file)
}

// documentSchema checks every field that document writes.
const documentSchema = `{"type": "object", "required": ["order", "paid", "items"], "additionalProperties": false, "properties": {
	"order": {"type": "string", "pattern": "^[A-Z2-7]+$"}, "paid": {"type": "boolean"},
	"items": {"type": "array", "minItems": 1, "items": {"type": "object", "required": ["line", "sku", "price"], "properties": {
		"line": {"type": "integer"}, "sku": {"type": "string", "maxLength": 20}, "price": {"type": "number", "minimum": 0}, "note": {"type": "string"}}}}}}`

var schemaWorkloads = []workload{
	{name: "Schema, send 1 × 200 B", count: 1, size: 200, callers: 32, documents: true},
	{name: "Schema, send 100 × 1 kB", count: 100, size: 1000, callers: 8, documents: true},
}

// compareSchemas sends to one topic through a gateway that has a schema for it, and through one that has none.
func compareSchemas(plain *rig, only *regexp.Regexp, topic string) error {
	works := slices.DeleteFunc(slices.Clone(schemaWorkloads), func(w workload) bool { return !only.MatchString(w.name) })
	if len(works) == 0 {
		return nil
	}
	if err := os.WriteFile(filepath.Join(plain.folder, "order.json"), []byte(documentSchema), 0o600); err != nil {
		return err
	}
	checking, err := plain.configured(fmt.Sprintf("schemas: [{stream: %s, topic: %s, file: order.json}]", plain.stream, topic))
	if err != nil {
		return err
	}
	defer stop(checking.gateway)
	if _, err := call[struct{}](plain.basic, http.MethodPost, checking.url+plain.topicPath(topic)+"/messages/raw", "{}"); err == nil {
		return errors.New("the schema is not in force")
	}

	fmt.Println("\n| Work | Callers | With the schema, requests/s | Without | Ratio | Gateway CPU µs that the check adds to a message |")
	fmt.Println("|---|---|---|---|---|---|")
	for _, w := range works {
		through := func(r *rig) func() (measurement, error) {
			return func() (measurement, error) { return r.measure(r.throughGateway, w, topic) }
		}
		results, err := inTurns(plain.Rounds, through(checking), through(plain))
		if err != nil {
			return err
		}
		with, without := results[0], results[1]
		rate := func(m measurement) float64 { return float64(m.succeeded) / plain.Duration.Seconds() }
		cpu := func(m measurement) float64 { return m.gatewayCPU * 1e6 / float64(m.succeeded*w.count) }
		fmt.Printf("| %s | %d | %s | %s | **%.2f** | %.0f |\n", w.name, w.callers, spread(with, rate), spread(without, rate),
			median(with, rate)/median(without, rate), median(with, cpu)-median(without, cpu))
	}
	return nil
}

const (
	pushes, pushConcurrency = 1000, 50
	endpointTakes           = 200 * time.Millisecond
)

func measurePush(r *rig, only *regexp.Regexp) error {
	name := fmt.Sprintf("Push %d messages of one partition, %d at a time, to an endpoint that takes %s", pushes, pushConcurrency, endpointTakes)
	if !only.MatchString(name) {
		return nil
	}
	results, err := inTurns(r.Rounds, r.pushAll)
	if err != nil {
		return err
	}
	millis := func(took time.Duration) float64 { return took.Seconds() * 1e3 }
	least := millis(pushes / pushConcurrency * endpointTakes)
	fmt.Println("\n| Work | From the send to the last answer, ms | Least possible | Ratio |")
	fmt.Println("|---|---|---|---|")
	fmt.Printf("| %s | %s | %.0f | **%.2f** |\n", name, spread(results[0], millis), least, median(results[0], millis)/least)
	return nil
}

// pushAll returns how long it takes until the endpoint has answered for every message.
func (r *rig) pushAll() (time.Duration, error) {
	var mu sync.Mutex
	answered, finished := map[string]bool{}, make(chan struct{})
	finish := sync.OnceFunc(func() { close(finished) })
	endpoint := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		time.Sleep(endpointTakes)
		mu.Lock()
		defer mu.Unlock()
		if answered[request.Header.Get("Webhook-Id")] = true; len(answered) == pushes {
			finish()
		}
	}))
	defer endpoint.Close()

	topic, err := r.newTopic(1)
	if err != nil {
		return 0, err
	}
	pusher, err := r.configured(fmt.Sprintf("push: {out: {account: bench, stream: %s, topic: %s, queue: out, url: %q, secret: c2VjcmV0, concurrency: %d}}",
		r.stream, topic, endpoint.URL, pushConcurrency))
	if err != nil {
		return 0, err
	}
	defer stop(pusher.gateway)
	if err := pusher.awaitPushing(); err != nil {
		return 0, err
	}
	start := time.Now()
	if _, err := call[struct{}](r.basic, http.MethodPost, pusher.url+r.topicPath(topic)+"/messages", gatewayBody(workload{count: pushes, size: 200})); err != nil {
		return 0, err
	}
	select {
	case <-finished:
		return time.Since(start), nil
	case <-time.After(time.Minute):
		return 0, errors.New("the endpoint has not had every message")
	}
}

func (r *rig) awaitPushing() error {
	for giveUp := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		list, err := call[[]struct{ State string }](r.basic, http.MethodGet, r.url+"/push", "")
		switch {
		case err != nil, len(list) == 1 && list[0].State == "pushing":
			return err
		case time.Now().After(giveUp):
			return fmt.Errorf("the subscriptions are %v", list)
		}
	}
}
