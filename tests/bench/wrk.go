package main

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// script makes wrk fall silent at a deadline before it exits, so that every request is answered and counted.
// A read's path ends in "=", and gets a random offset below the limit.
const script = `
local ffi = require("ffi")
ffi.cdef("typedef struct { long s, ns; } moment; int clock_gettime(int, moment *);")
local clock = ffi.new("moment")
local function now()
  ffi.C.clock_gettime(1, clock)
  return tonumber(clock.s) + tonumber(clock.ns) / 1e9
end

local requests, deadline = {}, nil
function init(args)
  wrk.headers["Authorization"] = args[1]
  if args[3] == "0" then
    wrk.headers["Content-Type"] = "application/json"
    requests[1] = wrk.format("POST", nil, nil, io.open(args[4]):read("*a"))
  end
  for offset = 0, tonumber(args[3]) - 1 do
    requests[offset + 1] = wrk.format("GET", wrk.path .. offset)
  end
  deadline = now() + tonumber(args[2])
end

function request()
  if now() > deadline then return "" end
  return requests[math.random(#requests)]
end

function done(summary, latency)
  print(string.format("result %d %d %d %d", summary.requests, summary.errors.status, latency:percentile(50), latency:percentile(99)))
end
`

func randomPayload(size int) []byte {
	payload := make([]byte, size)
	_, _ = rand.Read(payload) // never fails
	return payload
}

// document returns a JSON object of about size bytes, laid out as by Python's json.dumps.
func document(size int) []byte {
	text := fmt.Appendf(nil, `{"order": %q, "paid": true, "items": [`, rand.Text())
	for i := 1; len(text) < size-90; i++ {
		text = fmt.Appendf(text, `{"line": %d, "sku": %q, "price": %d.5, "note": "leave at the door"}, `, i, rand.Text()[:10], 7*i)
	}
	return append(text, `{"line": 0, "sku": "shipping", "price": 4}]}`...)
}

func (w workload) payload() []byte {
	if w.documents {
		return document(w.size)
	}
	return randomPayload(w.size)
}

// messages returns the field of a send's body that has the workload's messages.
func (w workload) messages(encode func(payload []byte) string) string {
	messages := make([]string, w.count)
	for i := range messages {
		messages[i] = encode(w.payload())
	}
	if w.documents {
		return `"messages": [` + strings.Join(messages, ", ") + `]`
	}
	return `"messages":[` + strings.Join(messages, ",") + `]`
}

func inBase64(format string) func([]byte) string {
	return func(payload []byte) string { return fmt.Sprintf(format, base64.StdEncoding.EncodeToString(payload)) }
}

func gatewayBody(w workload) string {
	if w.documents {
		return "{" + w.messages(func(payload []byte) string { return fmt.Sprintf(`{"payload_json": %s}`, payload) }) + "}"
	}
	return "{" + w.messages(inBase64(`{"payload_base64":%q}`)) + "}"
}

func (r *rig) throughGateway(w workload, topic string) (measurement, error) {
	url := r.url + r.topicPath(topic) + "/messages"
	if w.read() {
		url = fmt.Sprintf("%s%s/partitions/0/messages?count=%d&offset=", r.url, r.topicPath(topic), w.count)
	}
	return r.wrk(w, w.callers, url, r.basic, gatewayBody(w))
}

func (r *rig) throughIggyHTTP(w workload, topic string) (measurement, error) {
	url := "http://" + r.HTTP + r.topicPath(topic) + "/messages"
	if w.read() {
		url += fmt.Sprintf("?consumer_id=1&partition_id=0&kind=offset&count=%d&auto_commit=false&value=", w.count)
	}
	body := `{"partitioning":{"kind":"partition_id","value":"AAAAAA=="},` + w.messages(inBase64(`{"id":0,"payload":%q}`)) + "}"
	return r.wrk(w, cmp.Or(w.iggyCallers, w.callers), url, r.jwt, body)
}

func (r *rig) wrk(w workload, callers int, url, authorization, body string) (m measurement, err error) {
	var offsets int
	if w.read() {
		offsets = w.among - w.count + 1
		// wrk looks only at statuses, and an empty read succeeds too.
		reply, err := call[struct{ Messages []struct{} }](authorization, http.MethodGet, url+strconv.Itoa(offsets-1), "")
		if err != nil || len(reply.Messages) != w.count {
			return m, cmp.Or(err, fmt.Errorf("%s returned %d messages", url, len(reply.Messages)))
		}
	}
	scriptFile, bodyFile := filepath.Join(r.folder, "load.lua"), filepath.Join(r.folder, "body.json")
	if err := cmp.Or(os.WriteFile(scriptFile, []byte(script), 0o600), os.WriteFile(bodyFile, []byte(body), 0o600)); err != nil {
		return m, err
	}
	const lastReplies = 0.4
	output, err := exec.Command("wrk", "--threads", "1", "--connections", strconv.Itoa(callers), "--timeout", "10s", "--script", scriptFile,
		"--duration", fmt.Sprint(math.Ceil(r.Duration.Seconds()+lastReplies)), url,
		"--", authorization, fmt.Sprint(r.Duration.Seconds()), strconv.Itoa(offsets), bodyFile).CombinedOutput()
	if err == nil {
		_, result, _ := bytes.Cut(output, []byte("result "))
		_, err = fmt.Sscan(string(result), &m.succeeded, &m.refused, &m.p50, &m.p99)
	}
	if err != nil {
		return m, fmt.Errorf("running wrk: %w: %s", err, output)
	}
	m.succeeded, m.p50, m.p99 = m.succeeded-m.refused, m.p50*time.Microsecond, m.p99*time.Microsecond
	return m, nil
}
