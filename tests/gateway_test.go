package tests

import (
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/require"
)

func TestPublicRoutes(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		visitor := w.anonymous()
		for _, link := range visitor.get("/").json("links").Map() {
			if link.Str != "/streams" {
				visitor.get(link.Str).is(200)
			}
		}
		visitor.get("/ping").has("status", `"ok"`)
		visitor.do(http.MethodHead, "/healthz", "").is(200)
		for _, file := range regexp.MustCompile(`(?:src|href)="([^"]+)"`).FindAllSubmatch(visitor.get("/docs").body, -1) {
			require.True(t, strings.HasPrefix(string(file[1]), "/docs/"), "the page loads %s", file[1])
			visitor.get(string(file[1])).is(200)
		}
	})
}

func TestEveryRouteIsInTheDocument(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		var served, documented []string
		require.NoError(t, chi.Walk(w.main.Routes, func(method, route string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
			page := strings.HasPrefix(route, "/docs") || strings.HasPrefix(route, "/console") || route == "/client.js"
			if method != http.MethodHead && !page {
				served = append(served, method+" "+route)
			}
			return nil
		}))
		doc, _ := document()
		for path, item := range doc.Paths.Map() {
			for method, operation := range item.Operations() {
				documented = append(documented, method+" "+path)
				if operation.Tags[0] == "gateway" || operation.Tags[0] == "hooks" {
					continue
				}
				// The refusal of an unknown parameter lists the known ones, and comes before any other check.
				var parameters []string
				for _, p := range operation.Parameters {
					if p.Value.In == "query" && p.Value.Name != "access_token" {
						parameters = append(parameters, p.Value.Name)
					}
				}
				target := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "1")
				_, known, _ := strings.Cut(w.do(method, target+"?acces_token=1", "").problem(400, "unknown_parameter").text("detail"), "The choices are ")
				require.ElementsMatch(t, parameters, regexp.MustCompile(`\w+`).FindAllString(known, -1), path)
				if operation.Responses.Status(http.StatusSwitchingProtocols) != nil {
					w.anonymous().socket(target).write(`{"token":""}`).ends("unauthenticated")
					continue
				}
				w.anonymous().do(method, target, "").problem(401, "unauthenticated")
			}
		}
		require.ElementsMatch(t, served, documented)
	})
}

func TestBadRequests(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		messages := w.topic(1) + "/messages"
		w.get("/nothing").problem(404, "route_not_found", "/docs")
		w.get("/streams/").problem(404, "route_not_found", "slash")
		require.Equal(t, "GET, HEAD, POST", w.del("/streams").problem(405, "method_not_allowed").header.Get("Allow"))
		w.post("/streams", "{\n  \"name\": nope}").problem(400, "malformed_json", "line 2, column")
		w.post("/streams", `{"name":"a"`).problem(400, "malformed_json", "ends too early")
		w.post("/streams", `{"name":"a","name":"b"}`).problem(400, "malformed_json", "name appears twice")
		w.post("/streams", `[]`).problem(422, "invalid_field", "object")
		w.post("/streams", `{"namez":"a"}`).problem(422, "unknown_field", "Did you mean name?").has("errors.0.field", `"namez"`)
		w.post("/streams", `{"name":7}`).problem(422, "invalid_field", "name must be a string")
		w.post(messages, `{"payload_text":"x"}`).problem(422, "unknown_field", `{"messages"`)
		w.post(messages, "{\"a\":1}\n{\"a\":2}").is(422)
		w.post(messages, `{"messages":[{"payload_json":%s}]}`, strings.Repeat("[", 300)+strings.Repeat("]", 300)).problem(400, "malformed_json", "256")
		w.post(messages, `{"messages":[%s{}]}`, strings.Repeat(`{"payload_json":1},`, 100)).problem(413, "too_many_messages", "100")

		large := `{"messages":[{"payload_text":"` + strings.Repeat("x", 1<<20+1) + `"}]}`
		w.post(messages, "%s", large).problem(413, "body_too_large", "1048576")
		w.with("Content-Encoding", "gzip").post(messages, "%s", zipped(t, large)).problem(413, "body_too_large")
		w.with("Content-Encoding", "gzip").post(messages, "plain text").problem(400, "malformed_body", "Content-Encoding")
		w.with("Content-Encoding", "br").post(messages, "{}").problem(415, "unsupported_encoding")
		w.get(messages).holds()

		r := w.with("X-Request-Id", "mine-1").get("/nothing")
		require.Equal(t, []string{"mine-1", "mine-1"}, []string{r.header.Get("X-Request-Id"), r.text("request_id")})
		eventually(t, "the request is logged", func() bool { return strings.Contains(w.main.log.String(), `"request_id":"mine-1"`) })
	}, "--max-body", "1MiB", "--max-messages", "100")
}

func TestBadFlagsAreNamed(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]string{
		"--backend http://iggy:8090": "host:port", "--dialect 0.5": "0.10, 0.9, 0.8 or 0.0", "--peers a:1": "--secret",
		"--secret hunter2":      "--secret must have at least 16 characters",
		"--trusted-proxy nginx": "CIDR", "--max-body lots": "16MiB", "--max-members 0": "--max-members must be above zero", "--tls-cert a": "--tls-key",
		"--linger 1s":                      "--linger must be from 0 to 100ms",
		"--cors-origin https://a.example/": "no path", "--sandbox --backend a:1": "--sandbox replaces Iggy",
	} {
		_, err := parseFlags(strings.Fields(flags)...)
		require.ErrorContains(t, err, want)
	}
}

// TestReadmeTour runs the README's curl commands as they are written, against the installed binary in another folder.
func TestReadmeTour(t *testing.T) {
	t.Parallel()
	gateway := runExamples(t, examplesOf(t, "README.md"), "--sandbox")
	require.NoError(t, exec.Command(gateway.command[0], "health", "--listen", gateway.address).Run())
	require.Zero(t, gateway.signal(syscall.SIGTERM))
	require.Contains(t, string(gateway.log()), "in memory only")
	require.Error(t, exec.Command(gateway.command[0], "health", "--listen", gateway.address).Run())
}

func TestRealReadmeTour(t *testing.T) {
	server := spawnIggy(t, iggyBinary(t, iggy09), freeAddress(t), []string{"IGGY_ROOT_PASSWORD=iggy"})
	gateway := runExamples(t, examplesOf(t, "README.md"), "--backend", server.awaitListening().address)

	server.signal(syscall.SIGKILL)
	server.start()
	c := newCaller(t, "http://"+gateway.address).as("iggy", "iggy")
	eventually(t, "the server is back", func() bool { return c.get("/streams/shop").status == 200 })
	c.get("/streams/shop/topics/orders/messages?format=text").holds(`{"order": 1}`, "hello")
}
