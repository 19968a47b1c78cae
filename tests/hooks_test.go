package tests

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The example in GitHub's page on validating webhook deliveries.
const (
	githubSecret    = "It's a Secret to Everybody"
	githubBody      = "Hello, World!"
	githubSignature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
)

func (w *world) githubHook(topic string) configFile {
	return newConfigFile(w.t).write("hooks:\n  github: {account: root, %s, verify: github, secret: [newer, %q]}\n", w.names(topic), githubSecret)
}

func fromGitHub(g *gateway, delivery string) caller {
	return g.anonymous().with("X-Hub-Signature-256", githubSignature).with("X-GitHub-Event", "push").with("X-GitHub-Delivery", delivery)
}

func TestAWebhookSignedAsGitHubDocumentsIsStoredOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		topic := w.topic(1)
		g := w.configured(w.githubHook(topic))
		github := fromGitHub(g, "1").with("Content-Type", "text/plain").with("Origin", "https://sender.example").with("Authorization", "Bearer its own")
		github.post("/hooks/github?env=prod&key=1", githubBody).is(201)
		require.Equal(t, "true", github.post("/hooks/github?retry=1", githubBody).is(201).header.Get("Idempotency-Replayed"))

		next := fromGitHub(g, "2")
		next.post("/hooks/github", githubBody+" ").problem(401, "invalid_signature", "secret")
		for _, signature := range []string{"", "sha256=", "sha256=zz", githubSignature[:len(githubSignature)-2], strings.Replace(githubSignature, "7", "8", 1)} {
			next.with("X-Hub-Signature-256", signature).post("/hooks/github", githubBody).problem(401, "invalid_signature")
		}
		g.post("/hooks/github", githubBody).problem(401, "invalid_signature", "X-Hub-Signature-256") // not even root's login will do
		next.post("/hooks/github", githubBody).is(201)                                               // the forgeries have not used up its id

		w.get(topic+"/messages").holds(githubBody, githubBody).has("messages.0.headers",
			`{"content-type":"text/plain","http-query":"env=prod&key=1","x-github-event":"push","x-github-delivery":"1"}`)
		eventually(t, "the hook is logged", func() bool { return strings.Contains(g.log.String(), `"subject":"github"`) })
	})
}

func TestARepeatedWebhookIsStoredOnceByAnyPeer(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		topic := w.topic(1)
		for _, replica := range w.peers(3, "--config", w.githubHook(topic).path) {
			fromGitHub(replica, "1").post("/hooks/github", githubBody).is(201)
		}
		w.get(topic + "/messages").holds(githubBody)
	})
}

func TestForgeriesUseUpNoRate(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		g := w.configured(w.githubHook(w.topic(1)), "--rate-limit", "0.001")
		for range 3 {
			fromGitHub(g, "0").post("/hooks/github", "forged").is(401)
		}
		fromGitHub(g, "1").post("/hooks/github", githubBody).is(201)
		fromGitHub(g, "2").post("/hooks/github", githubBody).problem(429, "rate_limited")
	})
}

func TestHooksByHMACAndByPassword(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic := w.topic(1)
		g := w.configured(newConfigFile(t).write(`hooks:
  hex: {account: root, %s, verify: hmac, secret: s, header: X-Sig, hash: sha1, keep_headers: [X-Kind]}
  base64: {account: root, %[1]s, verify: hmac, secret: s, header: X-Sig, hash: sha1, encoding: base64}
  basic: {account: root, %[1]s, verify: basic, username: mail, secret: [old, "new:er"]}
`, w.names(topic)))
		sender := g.anonymous()
		mac := func(body string) []byte {
			mac := hmac.New(sha1.New, []byte("s"))
			mac.Write([]byte(body))
			return mac.Sum(nil)
		}
		sender.with("X-Sig", hex.EncodeToString(mac("a"))).with("X-Kind", "k").post("/hooks/hex", "a").is(201)
		sender.with("X-Sig", "sha1="+strings.ToUpper(hex.EncodeToString(mac("b")))).post("/hooks/hex", "b").is(201)
		sender.with("X-Sig", base64.StdEncoding.EncodeToString(mac("c"))).post("/hooks/base64", "c").is(201)
		for _, wrong := range []string{"", "=", "sha1=", hex.EncodeToString(mac("other"))} {
			sender.with("X-Sig", wrong).post("/hooks/hex", "a").problem(401, "invalid_signature")
		}
		sender.with("X-Sig", hex.EncodeToString(mac(""))).post("/hooks/hex?unsigned=1", "").problem(422, "invalid_message", "empty")

		challenge := sender.with("Origin", "https://sender.example").post("/hooks/basic", "d").problem(401, "unauthenticated")
		require.True(t, strings.HasPrefix(challenge.header.Get("WWW-Authenticate"), "Basic "))
		sender.as("mail", "wrong").post("/hooks/basic", "d").problem(401, "invalid_credentials")
		sender.as("other", "old").post("/hooks/basic", "d").problem(401, "invalid_credentials")
		for range 2 {
			sender.as("mail", "new:er").with("Idempotency-Key", "1").post("/hooks/basic", "d").is(201)
		}
		w.get(topic+"/messages").holds("a", "b", "c", "d").has("messages.0.headers", `{"x-kind":"k"}`).has("messages.3.headers", "{}")
	})
}

func TestSendersMayTryAHook(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic := w.topic(1)
		sender := w.configured(w.githubHook(topic)).anonymous().with("Origin", "https://sender.example")
		sender.get("/hooks/github?probe=1").is(200)
		sender.do(http.MethodHead, "/hooks/github", "").is(200)
		allowed := sender.with("WebHook-Request-Origin", "events.example").do(http.MethodOptions, "/hooks/github", "").is(200).header
		require.Equal(t, "events.example", allowed.Get("WebHook-Allowed-Origin"))
		require.Contains(t, allowed.Get("Allow"), "POST")
		sender.get("/hooks/gitlab").problem(404, "hook_not_found")
		sender.post("/hooks/../streams", `{"name":"a"}`).problem(404, "route_not_found")
		w.get(topic + "/messages").holds()
	})
}
