package tests

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// fromManual returns the only block of code in a language that a page has.
func fromManual(t *testing.T, page, language string) string {
	t.Helper()
	text, err := os.ReadFile("../docs/" + page)
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1)
	require.Len(t, blocks, 1)
	return blocks[0][1]
}

// startProgram runs a program until the test ends, and shows its errors if the test fails.
func startProgram(t *testing.T, program *exec.Cmd) {
	t.Helper()
	errors := &lockedBuffer{}
	program.Stderr = errors
	require.NoError(t, program.Start())
	t.Cleanup(func() {
		_, _ = program.Process.Kill(), program.Wait()
		if t.Failed() {
			t.Logf("%s wrote: %s", program.Path, errors)
		}
	})
}

// startNginx runs Debian's configuration with one site, and returns its URL.
func startNginx(t *testing.T, location string) string {
	t.Helper()
	debian, err := os.ReadFile("/etc/nginx/nginx.conf")
	require.NoError(t, err)
	folder, address := t.TempDir(), freeAddress(t)
	site := fmt.Sprintf("client_body_temp_path body; proxy_temp_path proxy; server { listen %s; %s }", address, location)
	// Without its own sites, it listens nowhere else.
	config := regexp.MustCompile(`(?m)^\s*(include /etc/nginx/(conf\.d|sites-enabled|modules-enabled)|user ).*$`).ReplaceAllString(string(debian), "")
	config = strings.NewReplacer("/var/log/nginx/", "", "/run/", "", "http {", "http { "+site).Replace(config)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "nginx.conf"), []byte(config), 0o600))
	startProgram(t, exec.Command("nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr", "-g", "daemon off; master_process off;"))
	front := newCaller(t, "http://"+address)
	eventually(t, "nginx serves", func() bool { return front.try(http.MethodGet, "/healthz", "").status == 200 })
	return front.url
}

const nginxDefaults = "nginx with its defaults"

func needPrograms(t *testing.T) {
	if os.Getenv("IGGY_TEST_PROGRAMS") == "" {
		t.Skip("tests/programs/run runs this")
	}
}

// withPrograms runs a test for each way to reach a gateway, whose URL it passes. tests/programs/run installs what they need.
func withPrograms(t *testing.T, test func(t *testing.T, w *world, url string)) {
	needPrograms(t)
	t.Parallel()
	for way, location := range map[string]string{
		"directly": "", nginxDefaults: "location / { proxy_pass http://127.0.0.1:8080; }", "nginx as in the manual": fromManual(t, "operations.md", "nginx"),
	} {
		t.Run(way, func(t *testing.T) {
			realOr(t, anyModel, func(t *testing.T, w *world) {
				url := w.url
				if location != "" {
					url = startNginx(t, strings.Replace(location, "http://127.0.0.1:8080", w.url, 1))
				}
				test(t, w, url)
			})
		})
	}
}

// An httpProgram has shell commands that act on $URL. upload sends $FILE. The others print lines, each of which is a message or just its text as JSON.
type httpProgram struct{ upload, export, follow string }

func pythonLibrary(name string) httpProgram {
	call := func(verb string) string { return fmt.Sprintf(`python programs/client.py %s_%s "$URL"`, name, verb) }
	return httpProgram{call("upload") + ` <"$FILE"`, call("export"), call("follow")}
}

var httpPrograms = map[string]httpProgram{
	"curl": {
		upload: `curl -fsS --anyauth -u iggy:iggy -X POST -T "$FILE" -H 'Content-Type: text/plain' "$URL"`,
		export: `curl -fsS --compressed --anyauth -u iggy:iggy "$URL"`,
		follow: `curl -fsSN --compressed -u iggy:iggy "$URL"`,
	},
	"wget": {
		upload: `wget -nv -O- --user iggy --password iggy --post-file "$FILE" --header 'Content-Type: text/plain' "$URL"`,
		export: `wget -nv -O- --user iggy --password iggy --compression auto "$URL"`,
		follow: `wget -nv -O- --user iggy --password iggy "$URL"`,
	},
	"urllib": pythonLibrary("urllib"), "requests": pythonLibrary("requests"), "httpx": pythonLibrary("httpx"),
	"sseclient-py": {follow: pythonLibrary("sseclient").follow},
	"node":         {`node programs/client.js upload "$URL" <"$FILE"`, `node programs/client.js export "$URL"`, `node programs/client.js follow "$URL"`},
}

func shell(command, url string, more ...string) *exec.Cmd {
	program := exec.Command("sh", "-c", "exec "+command)
	program.Env = slices.Concat(os.Environ(), []string{"URL=" + url}, more)
	return program
}

// textShown returns the payload in a line that an httpProgram has printed, or "".
func textShown(line string) string {
	shown := gjson.Parse(strings.TrimPrefix(line, "data: "))
	if strings.HasPrefix(line, `"`) {
		return shown.Str
	}
	return shown.Get("payload_text").Str
}

var awkwardTexts = []string{"café ✅", "one\u2028line\u0085still"}

func TestProgramsUploadAndExport(t *testing.T) {
	withPrograms(t, func(t *testing.T, w *world, url string) {
		size := 4 << 20
		if strings.Contains(t.Name(), strings.ReplaceAll(nginxDefaults, " ", "_")) {
			size = 900 << 10 // it takes no more than 1 MiB
		}
		texts := append(numbered(strings.Repeat("x", 1000), size>>10), awkwardTexts...)
		file := filepath.Join(t.TempDir(), "lines.txt")
		require.NoError(t, os.WriteFile(file, []byte(strings.Join(texts, "\n")), 0o600))
		for name, program := range httpPrograms {
			if program.upload == "" {
				continue
			}
			lines := url + w.topic(1) + "/messages/lines"
			output, err := shell(program.upload, lines, "FILE="+file).CombinedOutput()
			require.NoError(t, err, "%s: %s", name, output)
			output, err = shell(program.export, lines).Output()
			require.NoError(t, err, name)
			var exported []string
			for line := range strings.Lines(string(output)) {
				exported = append(exported, textShown(line))
			}
			require.True(t, slices.Equal(texts, exported), "%s exported %d of %d", name, len(exported), len(texts))
		}
	})
}

func TestProgramsGetEachEventWithoutWaitingForMore(t *testing.T) {
	withPrograms(t, func(t *testing.T, w *world, url string) {
		for name, program := range httpPrograms {
			topic := w.topic(1)
			follower := shell(program.follow, url+topic+"/events?start=oldest")
			output, input, err := os.Pipe()
			require.NoError(t, err)
			follower.Stdout = input
			startProgram(t, follower)
			require.NoError(t, input.Close())
			lines := bufio.NewScanner(output)
			// The first shows that the program is up. A reader that holds events back shows the others only once a position event pushes them out.
			const beforeNextPosition = 13 * time.Second
			patience := time.Minute
			for _, text := range append([]string{"first"}, awkwardTexts...) {
				require.NoError(t, output.SetReadDeadline(time.Now().Add(patience)))
				patience = beforeNextPosition
				w.send(topic, 0, text)
				shown := ""
				for shown == "" && lines.Scan() {
					shown = textShown(lines.Text())
				}
				require.Equal(t, text, shown, "%s: %v", name, lines.Err())
			}
			require.NoError(t, cmp.Or(follower.Process.Kill(), output.Close()))
		}
	})
}

func TestProgramsSendCloudEvents(t *testing.T) {
	withPrograms(t, func(t *testing.T, w *world, url string) {
		sendsCloudEvents(t, w, url)
		topic := w.topic(1)
		output, err := shell(`python programs/client.py cloudevents_send "$URL"`, url+topic+"/messages/raw").CombinedOutput()
		require.NoError(t, err, "%s", output)
		stored := w.get(topic+"/messages").has("messages.0.headers.ce-subject", `"Grüße 100%%"`)
		stored.has("messages.0.payload_json", "%s", stored.json("messages.1.payload_json").Raw)
	})
}

func TestProgramShipsEveryLogLineOnce(t *testing.T) {
	withPrograms(t, func(t *testing.T, w *world, url string) {
		folder, plain, structured := t.TempDir(), w.topic(1), w.topic(1)
		token := w.post("/tokens", `{"stream":%q,"actions":["send"]}`, w.name).text("token")
		logged := slices.Concat([]string{"["}, numbered("before ", 700), []string{"caf\xe9", `[{"a":1}]`}, numbered("after é ", 700))
		recipe := strings.NewReplacer("https://gateway.example.com/streams/ops/topics/logs", url+plain, "igt_…", token).Replace(fromManual(t, "files.md", "syslog-ng"))
		const textBody, jsonBody = `"$ISODATE $HOST $MSGHDR$MSG"`, `"$(format-json --scope rfc5424)"`
		require.Contains(t, recipe, textBody)
		asJSON := strings.NewReplacer(plain, structured, "d_iggy", "d_json", textBody, jsonBody).Replace(recipe)
		config := fmt.Sprintf("@version: current\nsource s_src { file(%q flags(no-parse)); };\n%s%s", filepath.Join(folder, "app.log"), recipe, asJSON)
		for name, content := range map[string]string{"app.log": strings.Join(logged, "\n") + "\n", "conf": config} {
			require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
		}
		startProgram(t, shell(`syslog-ng --foreground --stderr --no-caps -f "$D/conf" -R "$D/state" -p "$D/pid" -c "$D/control"`, "", "D="+folder))

		for _, topic := range []string{plain, structured} {
			eventually(t, "the log is shipped", func() bool { return w.get(topic).int("messages_count") >= len(logged) })
		}
		texts, records := w.get(plain+"/messages?count=5000&format=base64"), w.get(structured+"/messages?count=5000")
		var shippedTexts []string
		for _, encoded := range texts.texts("messages.#.payload_base64") {
			line, err := base64.StdEncoding.DecodeString(encoded)
			require.NoError(t, err)
			shippedTexts = append(shippedTexts, strings.SplitN(string(line), " ", 3)[2])
		}
		require.Equal(t, logged, shippedTexts)
		logged[slices.Index(logged, "caf\xe9")] = `caf\xe9` // as syslog-ng writes it in JSON
		require.Equal(t, logged, records.texts("messages.#.payload_json.MESSAGE"))
	})
}
