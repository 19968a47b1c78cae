package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// fanOut is a workload of event streams on one topic.
type fanOut struct{ streams, perSecond int }

var fanOuts = []fanOut{{1000, 100}, {5000, 10}}

func (f fanOut) String() string {
	return fmt.Sprintf("%d streams, %d messages/s", f.streams, f.perSecond)
}

// A feedServer is where streams are opened and messages published.
type feedServer struct {
	eventsURL, authorization string
	publish                  func(document string) error
	// pids are the processes whose CPU time counts.
	pids []int
}

type feedResult struct {
	deliveries int
	cpuSeconds float64
	p50, p99   time.Duration
}

const centrifugoConfig = `{
  "http_server": {"address": "127.0.0.1", "port": %d}, "http_api": {"key": %q}, "uni_sse": {"enabled": true},
  "client": {"allow_anonymous_connect_without_token": true},
  "channel": {"without_namespace": {"allow_subscribe_for_client": true, "allow_subscribe_for_anonymous": true}},
  "usage_stats": {"disabled": true}, "log": {"level": "error"}
}`

func compareFeeds(rig *rig, only *regexp.Regexp) error {
	address, err := freeAddress()
	if err != nil {
		return err
	}
	config := filepath.Join(rig.folder, "centrifugo.json")
	if err := os.WriteFile(config, fmt.Appendf(nil, centrifugoConfig, address.Port, rig.stream), 0o600); err != nil {
		return err
	}
	process, err := rig.launch(address, rig.Centrifugo, "--config", config)
	if err != nil {
		return err
	}
	defer stop(process)
	centrifugo := feedServer{
		eventsURL: fmt.Sprintf("http://%s/connection/uni_sse?cf_connect=%s", address, url.QueryEscape(`{"subs":{"bench":{}}}`)),
		pids:      []int{process.Process.Pid},
		publish: func(document string) error {
			_, err := callWith[struct{}](http.Header{"X-Api-Key": {rig.stream}}, http.MethodPost,
				fmt.Sprintf("http://%s/api/publish", address), `{"channel":"bench","data":`+document+`}`)
			return err
		},
	}

	fmt.Println("\n| Work | Deliveries for each CPU second, gateway with Iggy | Centrifugo | Ratio | p50 / p99 ms, gateway | Centrifugo | Ratio of p99 | Gateway peak, MiB |")
	fmt.Println("|---|---|---|---|---|---|---|---|")
	for _, work := range fanOuts {
		if !only.MatchString(work.String()) {
			continue
		}
		resetPeak(rig.gateway.Process.Pid)
		results, err := inTurns(rig.Rounds,
			func() (feedResult, error) { return rig.feedThroughGateway(work) },
			func() (feedResult, error) { return centrifugo.measure(work) })
		if err != nil {
			return err
		}
		ours, theirs := results[0], results[1]
		yield := func(r feedResult) float64 { return float64(r.deliveries) / r.cpuSeconds }
		p50 := func(r feedResult) float64 { return r.p50.Seconds() * 1e3 }
		p99 := func(r feedResult) float64 { return r.p99.Seconds() * 1e3 }
		fmt.Printf("| %s | %s | %s | **%.2f** | %.0f / %.0f | %.0f / %.0f | **%.2f** | %.0f |\n",
			work, spread(ours, yield), spread(theirs, yield), median(ours, yield)/median(theirs, yield), median(ours, p50), median(ours, p99),
			median(theirs, p50), median(theirs, p99), median(ours, p99)/median(theirs, p99), memory(rig.gateway.Process.Pid, "VmHWM"))
	}
	return nil
}

func (r *rig) feedThroughGateway(work fanOut) (feedResult, error) {
	topic, err := r.newTopic(1)
	if err != nil {
		return feedResult{}, err
	}
	topicURL := r.url + r.topicPath(topic)
	gateway := feedServer{
		eventsURL: topicURL + "/events", authorization: r.basic, pids: []int{r.gateway.Process.Pid, r.serverPID},
		publish: func(document string) error {
			_, err := call[struct{}](r.basic, http.MethodPost, topicURL+"/messages", `{"messages":[{"payload_json":`+document+`}]}`)
			return err
		},
	}
	return gateway.measure(work)
}

// measure fails unless every stream gets every message. A delay runs from when a message was due to be published.
func (s *feedServer) measure(work fanOut) (feedResult, error) {
	const warmUps, seconds = 3, 5
	messages := seconds * work.perSecond
	origin := time.Now()
	delays := make([][]time.Duration, work.streams)
	var readers errgroup.Group
	for i := range delays {
		stream, err := s.open()
		if err != nil {
			return feedResult{}, err
		}
		defer stream.conn.Close()
		readers.Go(func() (err error) {
			delays[i], err = stream.delays(origin, warmUps+messages)
			return err
		})
	}
	if err := s.publishEvenly(origin, warmUps, time.Second/warmUps); err != nil {
		return feedResult{}, err
	}

	result := feedResult{deliveries: messages * work.streams, cpuSeconds: -cpuSeconds(s.pids...)}
	if err := s.publishEvenly(origin, messages, time.Second/time.Duration(work.perSecond)); err != nil {
		return feedResult{}, err
	}
	if err := readers.Wait(); err != nil {
		return feedResult{}, err
	}
	result.cpuSeconds += cpuSeconds(s.pids...)
	var all []time.Duration
	for _, ofStream := range delays {
		all = append(all, ofStream[warmUps:]...)
	}
	slices.Sort(all)
	result.p50, result.p99 = all[len(all)/2], all[len(all)*99/100]
	return result, nil
}

const dueField = `"due":`

// publishEvenly keeps to its schedule even while the server is slow to answer, and returns a whole interval after the last.
func (s *feedServer) publishEvenly(origin time.Time, count int, interval time.Duration) error {
	var publishers errgroup.Group
	due := time.Now()
	for range count {
		document := fmt.Sprintf(`{%s%d,"text":%q}`, dueField, due.Sub(origin), strings.Repeat("x", 170))
		publishers.Go(func() error { return s.publish(document) })
		due = due.Add(interval)
		time.Sleep(time.Until(due))
	}
	return publishers.Wait()
}

// eventStream is read without an http.Client, whose goroutines would take the servers' share of the machine.
type eventStream struct {
	conn  net.Conn
	lines *bufio.Reader
}

func (s *feedServer) open() (*eventStream, error) {
	request, err := http.NewRequest(http.MethodGet, s.eventsURL, nil)
	if err != nil {
		return nil, err
	}
	if s.authorization != "" {
		request.Header.Set("Authorization", s.authorization)
	}
	conn, err := net.Dial("tcp", request.Host)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(conn.SetDeadline(time.Now().Add(2*time.Minute)), request.Write(conn)); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // The connection is closed instead.
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", s.eventsURL, response.Status)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &eventStream{conn, bufio.NewReader(response.Body)}, nil
}

func (e *eventStream) delays(origin time.Time, count int) ([]time.Duration, error) {
	delays := make([]time.Duration, 0, count)
	for len(delays) < count {
		line, err := e.lines.ReadSlice('\n')
		if err != nil {
			return nil, fmt.Errorf("a stream got %d of %d messages: %w", len(delays), count, err)
		}
		_, rest, isMessage := bytes.Cut(line, []byte(dueField))
		if !isMessage {
			continue
		}
		digits, _, _ := bytes.Cut(rest, []byte(","))
		due, err := strconv.ParseInt(string(digits), 10, 64)
		if err != nil {
			return nil, err
		}
		delays = append(delays, time.Since(origin)-time.Duration(due))
	}
	return delays, nil
}
