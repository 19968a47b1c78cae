package main

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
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
	for deadline := time.Now().Add(5 * time.Second); err != nil && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		stats, err = call[serverStats](r.basic, http.MethodGet, r.url+"/stats", "")
	}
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

func (r *rig) startGateway() error {
	binary := r.Gateway
	if binary == "" {
		binary = filepath.Join(r.folder, "gateway")
		if output, err := exec.Command("go", "build", "-o", binary, "iggy-gateway/cmd/gateway").CombinedOutput(); err != nil {
			return fmt.Errorf("building the gateway: %w: %s", err, output)
		}
	}
	spare, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(r.folder, "gateway.log"))
	if err = errors.Join(err, spare.Close()); err != nil {
		return err
	}
	defer log.Close()
	gateway := exec.Command(binary, "--listen", spare.Addr().String(), "--backend", r.TCP)
	gateway.Stderr = log
	if err := gateway.Start(); err != nil {
		return err
	}
	r.gateway, r.url = gateway, "http://"+spare.Addr().String()
	return nil
}

// close cleans up as far as it can.
func (r *rig) close() {
	if r.gateway != nil {
		_, _ = call[struct{}](r.basic, http.MethodDelete, r.url+"/streams/"+r.stream, "")
		_, _ = call[struct{}](r.basic, http.MethodDelete, r.url+"/personal-access-tokens/"+r.stream, "")
		_ = r.gateway.Process.Signal(syscall.SIGTERM)
		_ = r.gateway.Wait()
	}
	_ = os.RemoveAll(r.folder)
}

func call[T any](authorization, method, url, body string) (reply T, err error) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return reply, err
	}
	request.Header.Set("Authorization", authorization)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case err != nil || response.StatusCode == http.StatusNoContent:
		return reply, err
	case response.StatusCode >= http.StatusBadRequest:
		return reply, fmt.Errorf("%s %s: %s %s", method, url, response.Status, bytes.TrimSpace(text))
	}
	return reply, json.Unmarshal(text, &reply)
}

func (r *rig) topicPath(topic string) string { return "/streams/" + r.stream + "/topics/" + topic }

// measure runs one side on a new topic, and checks that the topic then holds exactly what was acknowledged.
func (r *rig) measure(run side, w workload) (measurement, error) {
	topic := "t" + strings.ToLower(rand.Text()[:8])
	url := r.url + r.topicPath(topic)
	if _, err := call[struct{}](r.basic, http.MethodPost, strings.TrimSuffix(url, "/"+topic), fmt.Sprintf(`{"name":%q,"durable":%t}`, topic, w.durable)); err != nil {
		return measurement{}, err
	}
	// At least one send, so that no side waits for the new partition.
	filling := workload{count: 100, size: w.size}
	var want int
	for body := gatewayBody(filling); want == 0 || w.read() && want < w.among; want += filling.count {
		if _, err := call[struct{}](r.basic, http.MethodPost, url+"/messages", body); err != nil {
			return measurement{}, err
		}
	}
	// So that no side pays for writing back what another sent.
	if err := exec.Command("sync").Run(); err != nil {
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
	held, err := call[struct {
		Messages int `json:"messages_count"`
	}](r.basic, http.MethodGet, url, "")
	if err == nil && (held.Messages != want || m.succeeded == 0) {
		err = fmt.Errorf("%d requests succeeded and %d were refused, so the topic should hold %d messages, and holds %d", m.succeeded, m.refused, want, held.Messages)
	}
	if err == nil {
		_, err = call[struct{}](r.basic, http.MethodDelete, url, "")
	}
	return m, err
}
