// Command bench compares the gateway with Iggy's own HTTP API and the bare binary protocol, and with Centrifugo, ElasticMQ and NATS JetStream.
// It needs Linux, wrk, and a running 0.9 server. docs/performance.md has the method.
package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/alecthomas/kong"
)

type options struct {
	TCP      string        `default:"127.0.0.1:8090" help:"Iggy's TCP address."`
	HTTP     string        `default:"127.0.0.1:3000" help:"Iggy's HTTP address."`
	Username string        `default:"iggy"`
	Password string        `default:"iggy"           env:"IGGY_TEST_PASSWORD"`
	Rounds   int           `default:"6"`
	Duration time.Duration `default:"3s"             help:"Length of one measurement against Iggy's HTTP API."`
	Only     string        `help:"A regular expression that picks workloads by name."`
	Gateway  string        `help:"A gateway binary to use instead of building one."`

	Centrifugo string `help:"A Centrifugo 6 binary, to compare event streams and sockets with."`
	ElasticMQ  string `name:"elasticmq" help:"The Java class path of ElasticMQ's server, to compare queues and groups with."`
	NATS       string `name:"nats" help:"A nats-server binary, to compare sockets with JetStream."`
}

type workload struct {
	name string
	// volatile turns the topic's durability off.
	volatile    bool
	count, size int
	// documents makes each payload a JSON object, in a body with a space after every comma and colon.
	documents bool
	// among is how many messages a read picks its offset among. It is 0 for a send.
	among int
	// Iggy's HTTP API refuses writes beyond 32 at once, so it can have fewer callers.
	callers, iggyCallers int
}

var workloads = []workload{
	{name: "Send 1 × 200 B", count: 1, size: 200, callers: 1},
	{name: "Send 1 × 200 B", count: 1, size: 200, callers: 32},
	{name: "Send 1 × 200 B", count: 1, size: 200, callers: 256, iggyCallers: 32},
	{name: "Send 100 × 1 kB", count: 100, size: 1000, callers: 8},
	{name: "Send 100 × 1 kB, as Python's JSON", count: 100, size: 1000, callers: 8, documents: true},
	{name: "Send 1 × 200 B, not durable", count: 1, size: 200, callers: 32, volatile: true},
	{name: "Send 100 × 1 kB, not durable", count: 100, size: 1000, callers: 8, volatile: true},
	// The gateway keeps a partition's newest messages in memory, and asks the server for the rest.
	{name: "Read 100 × 1 kB, recent", count: 100, size: 1000, callers: 8, among: 900},
	{name: "Read 1 × 1 kB, recent", count: 1, size: 1000, callers: 32, among: 900},
	{name: "Read 100 × 1 kB, older", count: 100, size: 1000, callers: 8, among: 20_000},
	{name: "Read 1 × 1 kB, older", count: 1, size: 1000, callers: 32, among: 20_000},
}

func (w workload) read() bool { return w.among > 0 }

// measurement is one side's run of one workload.
type measurement struct {
	succeeded, refused int
	p50, p99           time.Duration
	// CPU seconds of the gateway and of the server.
	gatewayCPU, serverCPU float64
}

func main() {
	var opts options
	kong.Parse(&opts)
	if err := run(&opts); err != nil {
		log.Fatal(err)
	}
}

func run(opts *options) error {
	only, err := regexp.Compile(opts.Only)
	if err != nil {
		return err
	}
	rig, err := newRig(opts)
	if err != nil {
		return err
	}
	defer rig.close()
	fmt.Printf("Iggy %s. The idle gateway holds %.0f MiB.\n", rig.version, memory(rig.gateway.Process.Pid, "VmRSS"))
	topics, err := rig.findPlacements()
	if err != nil {
		return err
	}
	fmt.Printf("Placements of a partition: %d.\n\n", len(topics))
	fmt.Println("| Work | Callers | Gateway, requests/s | Iggy HTTP | Binary | Gateway ÷ Iggy HTTP | p50 / p99 ms, gateway | Iggy HTTP | CPU µs, gateway + server | Iggy HTTP | Gateway peak, MiB |")
	fmt.Println("|---|---|---|---|---|---|---|---|---|---|---|")
	for _, w := range workloads {
		if only.MatchString(fmt.Sprint(w.name, " ", w.callers)) {
			if err := compare(rig, w, topics); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
	}
	if err := compareSchemas(rig, only, topics[0]); err != nil {
		return fmt.Errorf("schemas: %w", err)
	}
	if err := measurePush(rig, only); err != nil {
		return fmt.Errorf("push: %w", err)
	}
	if opts.NATS != "" {
		if err := compareSenders(rig, only); err != nil {
			return fmt.Errorf("one sender: %w", err)
		}
	}
	if opts.Centrifugo != "" {
		if err := compareFeeds(rig, only); err != nil {
			return fmt.Errorf("event streams: %w", err)
		}
	}
	if opts.ElasticMQ != "" {
		if err := compareQueues(rig, only); err != nil {
			return fmt.Errorf("queues and groups: %w", err)
		}
	}
	return nil
}

// inTurns runs every side once in each round, so that a change in the machine's load hits them alike.
func inTurns[M any](rounds int, sides ...func() (M, error)) ([][]M, error) {
	results := make([][]M, len(sides))
	for round := range rounds {
		for turn := range sides {
			i := (round + turn) % len(sides)
			m, err := sides[i]()
			if err != nil {
				return nil, err
			}
			results[i] = append(results[i], m)
		}
	}
	return results, nil
}

// compare lets the gateway and the binary protocol take each topic in turn. Iggy's HTTP API runs on all, and its best counts.
func compare(rig *rig, w workload, topics []string) error {
	on := func(s side, topics ...string) func() (measurement, error) {
		runs := 0
		return func() (measurement, error) {
			runs++
			return rig.measure(s, w, topics[runs%len(topics)])
		}
	}
	sides := []func() (measurement, error){on(rig.throughGateway, topics...), on(rig.throughBinary, topics...)}
	for _, topic := range topics {
		sides = append(sides, on(rig.throughIggyHTTP, topic))
	}
	// Whoever first fills the page cache is slower, so a first run is discarded.
	if _, err := sides[1](); err != nil {
		return err
	}
	resetPeak(rig.gateway.Process.Pid)
	results, err := inTurns(rig.Rounds, sides...)
	if err != nil {
		return err
	}
	rate := func(m measurement) float64 { return float64(m.succeeded) / rig.Duration.Seconds() }
	gateway, binary := results[0], results[1]
	iggy := slices.MaxFunc(results[2:], func(a, b []measurement) int { return cmp.Compare(median(a, rate), median(b, rate)) })
	rates := func(ms []measurement) string {
		text := spread(ms, rate)
		if refused := sorted(ms, func(m measurement) float64 { return float64(m.refused) }); slices.Max(refused) > 0 {
			text += fmt.Sprintf(", up to %.0f refused", slices.Max(refused))
		}
		return text
	}
	latency := func(ms []measurement) string {
		return fmt.Sprintf("%.2f / %.1f", median(ms, func(m measurement) float64 { return m.p50.Seconds() * 1e3 }),
			median(ms, func(m measurement) float64 { return m.p99.Seconds() * 1e3 }))
	}
	gatewayCPU := func(m measurement) float64 { return m.gatewayCPU * 1e6 / float64(m.succeeded) }
	serverCPU := func(m measurement) float64 { return m.serverCPU * 1e6 / float64(m.succeeded) }
	callers := fmt.Sprint(w.callers)
	if w.iggyCallers != 0 {
		callers += fmt.Sprintf(" (Iggy HTTP %d)", w.iggyCallers)
	}
	_, err = fmt.Fprintf(os.Stdout, "| %s | %s | %s | %s | %s | **%.2f** | %s | %s | %.0f + %.0f | %.0f | %.0f |\n",
		w.name, callers, rates(gateway), rates(iggy), rates(binary), median(gateway, rate)/median(iggy, rate), latency(gateway), latency(iggy),
		median(gateway, gatewayCPU), median(gateway, serverCPU), median(iggy, serverCPU), memory(rig.gateway.Process.Pid, "VmHWM"))
	return err
}

func sorted[M any](ms []M, figure func(M) float64) []float64 {
	figures := make([]float64, len(ms))
	for i, m := range ms {
		figures[i] = figure(m)
	}
	slices.SortFunc(figures, cmp.Compare)
	return figures
}

func median[M any](ms []M, figure func(M) float64) float64 {
	all := sorted(ms, figure)
	return (all[len(all)/2] + all[(len(all)-1)/2]) / 2
}

// spread gives a figure's median, with its lowest and highest.
func spread[M any](ms []M, figure func(M) float64) string {
	all := sorted(ms, figure)
	return fmt.Sprintf("%.0f (%.0f–%.0f)", median(ms, figure), all[0], all[len(all)-1])
}
