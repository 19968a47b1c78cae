package main

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
)

// rig is the server, a gateway with its defaults, and a stream of the benchmark's own.
type rig struct {
	*options
	folder  string
	gateway *exec.Cmd
	url     string
	stream  string
	version string
	// serverPID is as the server sees it, so its CPU is known only when it runs on this machine.
	serverPID   int
	basic, jwt  string
	accessToken string
}

// A side runs a workload on a topic.
type side func(w workload, topic string) (measurement, error)

func newRig(opts *options) (_ *rig, err error) {
	r := &rig{options: opts, stream: "bench-" + strings.ToLower(rand.Text()[:8])}
	r.basic = "Basic " + base64.StdEncoding.EncodeToString([]byte(r.Username+":"+r.Password))
	if r.folder, err = os.MkdirTemp("", "bench"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	if err := r.startGateway(); err != nil {
		return nil, err
	}
	type serverStats struct {
		Version string `json:"server_version"`
		PID     int    `json:"process_id"`
	}
	stats, err := call[serverStats](r.basic, http.MethodGet, r.url+"/stats", "")
	if err != nil {
		return nil, err
	}
	r.version, r.serverPID = stats.Version, stats.PID
	name := fmt.Sprintf(`{"name":%q}`, r.stream)
	_, streamErr := call[struct{}](r.basic, http.MethodPost, r.url+"/streams", name)
	token, tokenErr := call[struct{ Token string }](r.basic, http.MethodPost, r.url+"/personal-access-tokens", name)
	login, loginErr := call[struct {
		AccessToken struct{ Token string } `json:"access_token"`
	}]("", http.MethodPost, "http://"+r.HTTP+"/users/login", fmt.Sprintf(`{"username":%q,"password":%q}`, r.Username, r.Password))
	r.accessToken, r.jwt = token.Token, "Bearer "+login.AccessToken.Token
	return r, errors.Join(streamErr, tokenErr, loginErr)
}

func (r *rig) startGateway(flags ...string) error {
	if r.Gateway == "" {
		r.Gateway = filepath.Join(r.folder, "gateway")
		if output, err := exec.Command("go", "build", "-o", r.Gateway, "iggy-gateway/cmd/gateway").CombinedOutput(); err != nil {
			return fmt.Errorf("building the gateway: %w: %s", err, output)
		}
	}
	address, err := freeAddress()
	if err != nil {
		return err
	}
	r.url = "http://" + address.String()
	r.gateway, err = r.launch(address, r.Gateway, append(flags, "--listen", address.String(), "--backend", r.TCP, "--secret", rand.Text()+rand.Text())...)
	return err
}

func freeAddress() (*net.TCPAddr, error) {
	spare, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return spare.Addr().(*net.TCPAddr), spare.Close()
}

// launch starts a server with a log in the rig's folder, and waits until it listens.
func (r *rig) launch(address *net.TCPAddr, binary string, args ...string) (*exec.Cmd, error) {
	log, err := os.CreateTemp(r.folder, "log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	server := exec.Command(binary, args...)
	server.Dir, server.Stdout, server.Stderr = r.folder, log, log
	if err := server.Start(); err != nil {
		return nil, err
	}
	for giveUp := time.Now().Add(time.Minute); time.Now().Before(giveUp); time.Sleep(50 * time.Millisecond) {
		if probe, err := net.DialTCP("tcp", nil, address); err == nil {
			return server, probe.Close()
		}
	}
	stop(server)
	output, _ := os.ReadFile(log.Name())
	return nil, fmt.Errorf("%s does not listen:\n%s", binary, output)
}

func stop(server *exec.Cmd) {
	_ = server.Process.Signal(syscall.SIGTERM)
	_ = server.Wait()
}

// close cleans up as far as it can.
func (r *rig) close() {
	if r.gateway != nil {
		_, _ = call[struct{}](r.basic, http.MethodDelete, r.url+"/streams/"+r.stream, "")
		_, _ = call[struct{}](r.basic, http.MethodDelete, r.url+"/personal-access-tokens/"+r.stream, "")
		stop(r.gateway)
	}
	_ = os.RemoveAll(r.folder)
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

func call[T any](authorization, method, url, body string) (T, error) {
	return callWith[T](http.Header{"Authorization": {authorization}, "Content-Type": {"application/json"}}, method, url, body)
}

func callWith[T any](header http.Header, method, url, body string) (reply T, err error) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return reply, err
	}
	request.Header = header
	response, err := client.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case err != nil || len(text) == 0 && response.StatusCode < http.StatusBadRequest:
		return reply, err
	case response.StatusCode >= http.StatusBadRequest:
		return reply, fmt.Errorf("%s %s: %s %s", method, url, response.Status, bytes.TrimSpace(text))
	}
	return reply, json.Unmarshal(text, &reply, json.MatchCaseInsensitiveNames(true))
}

func (r *rig) topicPath(topic string) string { return "/streams/" + r.stream + "/topics/" + topic }

// newTopic returns the name of a new topic.
func (r *rig) newTopic(partitions int) (string, error) {
	topic := "t" + strings.ToLower(rand.Text()[:8])
	return topic, r.createTopic(topic, partitions, true)
}

func (r *rig) createTopic(topic string, partitions int, durable bool) error {
	settings := fmt.Sprintf(`{"name":%q,"partitions_count":%d,"durable":%t}`, topic, partitions, durable)
	_, err := call[struct{}](r.basic, http.MethodPost, r.url+"/streams/"+r.stream+"/topics", settings)
	return err
}

// renew replaces a topic with an empty one that has the same ids.
func (r *rig) renew(topic string, durable bool) error {
	if _, err := call[struct{}](r.basic, http.MethodDelete, r.url+r.topicPath(topic), ""); err != nil {
		return err
	}
	return r.createTopic(topic, 1, durable)
}

// writeBack comes before a measurement, so that this does not pay for writing to disk what was sent earlier.
func writeBack() error { return exec.Command("sync").Run() }

// measure runs one side on a topic that it makes anew, and checks that this then holds exactly what was acknowledged.
func (r *rig) measure(run side, w workload, topic string) (measurement, error) {
	if err := r.renew(topic, !w.volatile); err != nil {
		return measurement{}, err
	}
	url := r.url + r.topicPath(topic)
	// At least one send, so that no side waits for the new partition.
	filling := workload{count: 100, size: w.size, documents: w.documents}
	var want int
	for body := gatewayBody(filling); want == 0 || w.read() && want < w.among; want += filling.count {
		if _, err := call[struct{}](r.basic, http.MethodPost, url+"/messages", body); err != nil {
			return measurement{}, err
		}
	}
	if err := writeBack(); err != nil {
		return measurement{}, err
	}
	gatewayBefore, serverBefore := cpuSeconds(r.gateway.Process.Pid), cpuSeconds(r.serverPID)
	m, err := run(w, topic)
	if err != nil {
		return m, err
	}
	m.gatewayCPU, m.serverCPU = cpuSeconds(r.gateway.Process.Pid)-gatewayBefore, cpuSeconds(r.serverPID)-serverBefore
	if !w.read() {
		want += m.succeeded * w.count
	}
	held, err := r.countMessages(url)
	if err == nil && (held != want || m.succeeded == 0) {
		err = fmt.Errorf("%d requests succeeded and %d were refused, so the topic should hold %d messages, and holds %d", m.succeeded, m.refused, want, held)
	}
	if err == nil {
		err = r.renew(topic, true)
	}
	return m, err
}

func (r *rig) countMessages(topicURL string) (int, error) {
	topic, err := call[struct {
		Messages int `json:"messages_count"`
	}](r.basic, http.MethodGet, topicURL, "")
	return topic.Messages, err
}
