package main

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/sync/errgroup"
)

// fanOut is a workload of event streams on one topic.
type fanOut struct {
	streams, perSecond int
	// With perUser, each message is for one of the streams. Otherwise it is for all.
	perUser bool
	// batch is how many messages a request publishes.
	batch int
	// sockets makes each stream a WebSocket.
	sockets bool
}

var fanOuts = []fanOut{
	{streams: 1000, perSecond: 100, batch: 1, sockets: true},
	{streams: 1000, perSecond: 100, batch: 1},
	{streams: 5000, perSecond: 10, batch: 1},
	{streams: 5000, perSecond: 1000, batch: 1, perUser: true},
	{streams: 5000, perSecond: 1000, batch: 10, perUser: true},
}

func (f fanOut) String() string {
	name := fmt.Sprintf("%d streams, %d messages/s", f.streams, f.perSecond)
	if f.sockets {
		name = fmt.Sprintf("%d sockets, %d messages/s", f.streams, f.perSecond)
	}
	if f.perUser {
		name = fmt.Sprintf("%d users' streams, %d messages/s, %d to a request", f.streams, f.perSecond, f.batch)
	}
	return name
}

// audience returns who the nth message is for, and who the nth stream's reader is.
func (f fanOut) audience(n int) string {
	if f.perUser {
		return fmt.Sprint("user", n%f.streams)
	}
	return "all"
}

type publication struct{ audience, document string }

// A feedServer is where streams are opened and messages published.
type feedServer struct {
	// subscribe returns the URL of a reader's stream, and any Authorization.
	subscribe func(audience string) (eventsURL, authorization string, err error)
	// openSocket returns a socket that has subscribed.
	openSocket func(audience string) (*websocket.Conn, error)
	publish    func([]publication) error
	// pids are the processes whose CPU time counts.
	pids []int
}

// list returns the elements of a JSON array, each from a format that takes an audience and a document.
func list(format string, publications []publication) string {
	elements := make([]string, len(publications))
	for i, p := range publications {
		elements[i] = fmt.Sprintf(format, p.audience, p.document)
	}
	return strings.Join(elements, ",")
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
		pids: []int{process.Process.Pid},
		subscribe: func(channel string) (string, string, error) {
			return fmt.Sprintf("http://%s/connection/uni_sse?cf_connect=%s", address, url.QueryEscape(`{"subs":{"`+channel+`":{}}}`)), "", nil
		},
		openSocket: func(channel string) (*websocket.Conn, error) {
			conn, err := dialSocket(fmt.Sprintf("http://%s/connection/websocket", address), "", nil)
			if err != nil {
				return nil, err
			}
			return conn, awaitFrame(conn, `{"id":1,"connect":{}}`+"\n"+`{"id":2,"subscribe":{"channel":"`+channel+`"}}`, `"subscribe":`)
		},
		publish: func(publications []publication) error {
			const one = `{"channel":%q,"data":%s}`
			method, body := "publish", list(one, publications)
			if len(publications) > 1 {
				method, body = "batch", `{"commands":[`+list(`{"publish":`+one+`}`, publications)+`]}`
			}
			_, err := callWith[struct{}](http.Header{"X-Api-Key": {rig.stream}}, http.MethodPost, fmt.Sprintf("http://%s/api/%s", address, method), body)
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
		fmt.Printf("| %s | %s | %s | **%.2f** | %.1f / %.1f | %.1f / %.1f | **%.2f** | %.0f |\n",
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
	format := `{"payload_json":%[2]s}`
	gateway := feedServer{
		pids:      []int{r.gateway.Process.Pid, r.serverPID},
		subscribe: func(string) (string, string, error) { return topicURL + "/events", r.basic, nil },
		openSocket: func(string) (*websocket.Conn, error) {
			conn, err := dialSocket(topicURL+"/socket", "", nil)
			if err != nil {
				return nil, err
			}
			return conn, awaitFrame(conn, fmt.Sprintf(`{"authorization":%q}`, r.basic), `"position"`)
		},
		publish: func(publications []publication) error {
			_, err := call[struct{}](r.basic, http.MethodPost, topicURL+"/messages", `{"messages":[`+list(format, publications)+`]}`)
			return err
		},
	}
	if work.perUser {
		format = `{"headers":{"user":%q},"payload_json":%s}`
		gateway.subscribe = func(user string) (string, string, error) {
			grant := fmt.Sprintf(`{"stream":%q,"actions":["read"],"claims":{"user":%q},"where":"headers.user == claims.user"}`, r.stream, user)
			minted, err := call[struct{ Token string }](r.basic, http.MethodPost, r.url+"/tokens", grant)
			return topicURL + "/events", "Bearer " + minted.Token, err
		}
	}
	return gateway.measure(work)
}

// measure fails unless every stream gets its messages. A delay runs from when a message was due to be published.
func (s *feedServer) measure(work fanOut) (feedResult, error) {
	warmUps, seconds, readersOfEach := 3, 5, work.streams
	if work.perUser { // three messages for each stream
		warmUps, seconds, readersOfEach = work.streams, 15, 1
	}
	messages := seconds * work.perSecond
	forEach := func(count int) int { return count * readersOfEach / work.streams }
	origin := time.Now()
	delays := make([][]time.Duration, work.streams)
	var readers errgroup.Group
	for i := range delays {
		stream, err := s.open(work.audience(i), work.sockets)
		if err != nil {
			return feedResult{}, err
		}
		defer stream.conn.Close()
		readers.Go(func() (err error) {
			delays[i], err = stream.delays(origin, forEach(warmUps+messages))
			return err
		})
	}
	if err := s.publishEvenly(work, origin, warmUps, min(warmUps, work.perSecond)); err != nil {
		return feedResult{}, err
	}

	result := feedResult{deliveries: messages * readersOfEach, cpuSeconds: -cpuSeconds(s.pids...)}
	if err := s.publishEvenly(work, origin, messages, work.perSecond); err != nil {
		return feedResult{}, err
	}
	if err := readers.Wait(); err != nil {
		return feedResult{}, err
	}
	result.cpuSeconds += cpuSeconds(s.pids...)
	var all []time.Duration
	for _, ofStream := range delays {
		all = append(all, ofStream[forEach(warmUps):]...)
	}
	slices.Sort(all)
	result.p50, result.p99 = all[len(all)/2], all[len(all)*99/100]
	return result, nil
}

const dueField = `"due":`

// publishEvenly keeps to its schedule even while the server is slow to answer, and returns a whole interval after the last.
func (s *feedServer) publishEvenly(work fanOut, origin time.Time, count, perSecond int) error {
	var publishers errgroup.Group
	due := time.Now()
	for first := 0; first < count; first += work.batch {
		publications := make([]publication, work.batch)
		for i := range publications {
			publications[i] = publication{work.audience(first + i), fmt.Sprintf(`{%s%d,"text":%q}`, dueField, due.Sub(origin), strings.Repeat("x", 170))}
		}
		publishers.Go(func() error { return s.publish(publications) })
		due = due.Add(time.Duration(work.batch) * time.Second / time.Duration(perSecond))
		time.Sleep(time.Until(due))
	}
	return publishers.Wait()
}
