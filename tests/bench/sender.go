package main

import (
	"bytes"
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/gorilla/websocket"
)

// One sender keeps so many sends of one message in flight.
const inFlight = 256

const oneSender = "One socket, send 1 × 200 B with 256 in flight"

type senderResult struct{ perSecond, cpuMicros float64 }

func compareSenders(rig *rig, only *regexp.Regexp) error {
	if !only.MatchString(oneSender) {
		return nil
	}
	syncing, err := rig.startJetStream(true)
	if err != nil {
		return err
	}
	defer syncing.close()
	lazy, err := rig.startJetStream(false)
	if err != nil {
		return err
	}
	defer lazy.close()
	results, err := inTurns(rig.Rounds,
		func() (senderResult, error) { return rig.measureSender(false) },
		func() (senderResult, error) { return rig.measureSender(true) },
		syncing.measureSender, lazy.measureSender)
	if err != nil {
		return err
	}
	rate := func(r senderResult) float64 { return r.perSecond }
	cpu := func(r senderResult) float64 { return r.cpuMicros }
	fmt.Printf("\n| %s | Messages/s | ÷ JetStream syncing | CPU µs for a message |\n|---|---|---|---|\n", oneSender)
	for i, name := range []string{"Gateway with Iggy", "The same, with an idempotency key on each", "JetStream, syncing each write", "JetStream, not syncing"} {
		fmt.Printf("| %s | %s | **%.2f** | %.0f |\n", name, spread(results[i], rate), median(results[i], rate)/median(results[2], rate), median(results[i], cpu))
	}
	return nil
}

// timeSender sends for twice the rig's Duration. It waits for the oldest answer whenever inFlight are out.
// stored returns how many messages the server has, which must be those that were answered.
func (r *rig) timeSender(pids []int, send func(number int) error, awaitOldest func() error, stored func() (int, error)) (senderResult, error) {
	if err := writeBack(); err != nil {
		return senderResult{}, err
	}
	cpuBefore, start := cpuSeconds(pids...), time.Now()
	sent, answered := 0, 0
	for sending := true; sending || answered < sent; {
		var err error
		if sending && sent-answered < inFlight {
			err = send(sent)
			sent++
			sending = time.Since(start) < 2*r.Duration
		} else {
			err = awaitOldest()
			answered++
		}
		if err != nil {
			return senderResult{}, err
		}
	}
	result := senderResult{float64(sent) / time.Since(start).Seconds(), (cpuSeconds(pids...) - cpuBefore) * 1e6 / float64(sent)}
	count, err := stored()
	if err == nil && count != sent {
		err = fmt.Errorf("%d sends were answered, and %d messages are stored", sent, count)
	}
	return result, err
}

func (r *rig) measureSender(withKeys bool) (senderResult, error) {
	topic, err := r.newTopic(1)
	if err != nil {
		return senderResult{}, err
	}
	topicURL := r.url + r.topicPath(topic)
	conn, err := dialSocket(r.url+"/streams/"+r.stream+"/socket", r.basic, batching)
	if err != nil {
		return senderResult{}, err
	}
	defer conn.Close()
	var frame []byte
	rest := fmt.Sprintf(`"topic":%q,"messages":[{"payload_text":%q}]}}`, topic, task)
	send := func(number int) error {
		frame = fmt.Appendf(frame[:0], `{"ref":%d,"send":{`, number)
		if withKeys {
			frame = fmt.Appendf(frame, `"idempotency_key":"%d",`, number)
		}
		frame = append(frame, rest...)
		return conn.WriteMessage(websocket.TextMessage, frame)
	}
	awaitOldest := func() error {
		_, answer, err := conn.ReadMessage()
		if err == nil && !bytes.Contains(answer, []byte(`"result":`)) {
			err = fmt.Errorf("a send was answered with %s", answer)
		}
		return err
	}
	return r.timeSender([]int{r.gateway.Process.Pid, r.serverPID}, send, awaitOldest, func() (int, error) {
		count, err := r.countMessages(topicURL)
		if err == nil {
			_, err = call[struct{}](r.basic, http.MethodDelete, topicURL, "")
		}
		return count, err
	})
}
