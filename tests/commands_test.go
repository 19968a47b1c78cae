package tests

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"iggy-gateway/cmd/gateway/command"
	"iggy-gateway/cmd/gateway/command/client"
	"iggy-gateway/cmd/gateway/command/output"
)

// A cli runs the installed command as root, against one gateway. Its output goes to pipes.
type cli struct {
	t     testing.TB
	env   []string
	input io.Reader
}

func (c caller) cli(env ...string) cli {
	return cli{t: c.t, env: append([]string{"IGGY_GATEWAY_URL=" + c.url, "IGGY_GATEWAY_USER=iggy", "IGGY_GATEWAY_PASSWORD=" + rootPassword}, env...)}
}

func (s cli) reading(input string) cli {
	s.input = strings.NewReader(input)
	return s
}

// An invocation is a command that has been started.
type invocation struct {
	*exec.Cmd
	t           testing.TB
	out, errOut lockedBuffer
}

func (s cli) start(args ...string) *invocation {
	s.t.Helper()
	binary, err := gatewayBinary()
	require.NoError(s.t, err)
	i := &invocation{t: s.t, Cmd: exec.CommandContext(s.t.Context(), binary, args...)}
	i.Env, i.Stdin, i.Stdout, i.Stderr = append(os.Environ(), s.env...), s.input, &i.out, &i.errOut
	require.NoError(s.t, i.Start())
	return i
}

// ends waits for an exit status, and requires each of the words on standard error.
func (i *invocation) ends(status int, words ...string) *invocation {
	i.t.Helper()
	_ = i.Wait()
	require.Equal(i.t, status, i.ProcessState.ExitCode(), "%v printed:\n%s\n%s", i.Args[1:], &i.out, &i.errOut)
	for _, word := range words {
		require.Contains(i.t, i.errOut.String(), word)
	}
	return i
}

func (s cli) run(args ...string) *invocation {
	s.t.Helper()
	return s.start(args...).ends(0)
}

// each returns what every line of the output has at a path in gjson's syntax.
func (i *invocation) each(path string) []string {
	i.t.Helper()
	values := []string{}
	for line := range strings.Lines(i.out.String()) {
		require.True(i.t, gjson.Valid(line), "%q is not JSON", line)
		if value := gjson.Get(line, path); value.Exists() {
			values = append(values, value.String())
		}
	}
	return values
}

// onTerminal returns what a command shows to a person.
func (c caller) onTerminal(do func(context.Context, command.Session) error) string {
	c.t.Helper()
	var screen bytes.Buffer
	api := client.New(client.Config{URL: c.url, User: "iggy", Password: rootPassword})
	defer api.Close()
	require.NoError(c.t, do(c.t.Context(), command.Session{API: api, Printer: &output.Printer{Out: &screen, Err: &screen, ForPeople: true}}))
	return screen.String()
}

// namedTopic creates a topic, and returns its path and how a command names it.
func (w *world) namedTopic(name string, partitions int) (path, argument string) {
	w.t.Helper()
	path = w.post(w.stream+"/topics", `{"name":%q,"partitions_count":%d}`, name, partitions).is(201).header.Get("Location")
	return path, client.JoinNames(w.name, name)
}

func TestSendCommand(t *testing.T) {
	realOr(t, anyModel, func(t *testing.T, w *world) {
		topicName := "in/out"
		if w.dialect == "0.0" { // which allows no slash
			topicName = "in-out"
		}
		topic, name := w.namedTopic(topicName, 1)
		sh := w.cli()
		sent := sh.run("send", name, `{"order": 1, "items": [1,2]}`, "a,b", "\xff", "-H", "source=web,app")
		stored := w.get(topic + "/messages").is(200)
		require.Equal(t, stored.texts("messages.#.id"), sent.each("id"))
		require.Equal(t, `{"order": 1, "items": [1,2]}`, stored.json("messages.0.payload_json").Raw)
		stored.has("messages.1.[payload_text,headers]", `["a,b",{"source":"web,app"}]`).has("messages.2.payload_base64", `"/w=="`)

		require.Equal(t, []string{"2"}, sh.reading("\ufeffone\r\n\r\ntwo").run("send", name).each("count"))
		w.get(topic+"/messages?last=2").holds("one", "two")
		sh.reading("id;name\n7;Ann\n").run("send", name, "--content-type", "text/csv", "--split", "rows")
		w.get(topic+"/messages?last=1").has("messages.0.payload_json", `{"id":"7","name":"Ann"}`)

		for range 2 {
			sh.run("send", name, "once", "--idempotency-key", w.name)
		}
		sh.reading("{}\n{\n").start("send", name, "--content-type", "application/x-ndjson").ends(1, "Line 2", "Nothing was stored")
		sh.start("send", name, "late", "--delay", "soon").ends(1, "--delay")
		sh.start("send", name, "x", "-H", "city=K\xf6ln").ends(1, "must be UTF-8")
		sh.start("send", name, "").ends(1, "payload 1 is empty")
		sh.start("send", "orders", "x").ends(80, "STREAM/TOPIC")
		sh.start("send", w.name+"/ordres", "x").ends(1, `has no topic "ordres"`)
		w.get(topic).has("messages_count", "7")
	})
}

func TestSendCommandPassesOnLinesOfALiveSource(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic, name := w.namedTopic("logs", 1)
		source, into := io.Pipe()
		sh := w.cli()
		sh.input = source
		sending := sh.start("send", name)
		for i, line := range []string{"first\n", "second\n"} {
			_, err := io.WriteString(into, line)
			require.NoError(t, err)
			eventually(t, "the line is stored", func() bool { return w.get(topic).int("messages_count") == i+1 })
		}
		require.NoError(t, into.Close())
		require.Equal(t, []string{"2"}, sending.ends(0).each("count"))
	})
}

func TestCommandsSayWhatIsWrongWithTheirConnection(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		const noLogin = "IGGY_GATEWAY_USER="
		w.cli(noLogin).start("lag").ends(1, "to log in, set IGGY_GATEWAY_TOKEN")
		refused := w.cli("IGGY_GATEWAY_PASSWORD=not this one").start("lag").ends(1, w.as("iggy", "not this one").get("/lag").is(401).text("detail"))
		require.NotContains(t, refused.errOut.String(), "not this one")
		w.cli().start("lag", "--url", "localhost:1").ends(1, "http://")
		w.cli().start("lag", "--url", "http://"+freeAddress(t)).ends(1, "no whole answer from the gateway")
		w.cli("IGGY_GATEWAY_TOKEN=x").start("lag").ends(1, "Unset one")
		w.cli(noLogin, "IGGY_GATEWAY_PASSWORD=", "IGGY_GATEWAY_TOKEN="+w.accessToken(w.caller, "shell")+"\n").run("lag")
	})
}

func TestTailCommand(t *testing.T) {
	realOr(t, anyModel, func(t *testing.T, w *world) {
		topic, name := w.namedTopic("orders", 1)
		w.send(topic, 0, numbered("m", 12)...)
		sh := w.cli()
		require.Equal(t, numbered("m", 12)[2:], sh.run("tail", name, "--no-follow").each("payload_text"))
		require.Equal(t, []string{"m0", "m1"}, sh.run("tail", name, "--since", "1h", "--count", "2").each("payload_text"))
		require.Equal(t, []string{"m10", "m11"}, sh.run("tail", name, "--last", "5", "--where", "size(text) > 2", "--no-follow").each("payload_text"))
		sh.start("tail", name, "--where", "size(").ends(1, "where")

		w.send(topic, 0, "{\n\"total\": 1}")
		require.Equal(t, []string{"1"}, sh.run("tail", name, "--last", "1", "--no-follow").each("payload_json.total"), "a message is one line")
	})
}

func TestTailCommandOutlastsARestartOfTheGateway(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic, name := w.namedTopic("orders", 1)
		w.send(topic, 0, "before")
		address := freeAddress(t)
		first := w.replica("--listen", address)
		tail := first.cli().start("tail", name, "--count", "2")
		eventually(t, "it prints", func() bool { return tail.out.String() != "" })
		first.kill()
		eventually(t, "it notices", func() bool { return strings.Contains(tail.errOut.String(), "Trying again") })
		w.send(topic, 0, "meanwhile")
		w.replica("--listen", address)
		require.Equal(t, []string{"before", "meanwhile"}, tail.ends(0).each("payload_text"))
	})
}

func TestLagCommand(t *testing.T) {
	withQueues(t, func(t *testing.T, w *world) {
		topic, name := w.namedTopic("orders", 1)
		w.post(topic+"/consumer-groups", `{"name":"reporting"}`).is(201)
		w.post(topic+"/queues", `{"name":"billing"}`).is(201)
		w.send(topic, 0, "a", "b", "c")
		w.put(topic+"/consumer-groups/reporting/offsets/0", `{"stored_offset":0}`).is(200)
		require.ElementsMatch(t, []string{`["reporting",2]`, `["billing",3]`}, w.cli().run("lag", name).each("[name,lag]"))
		table := w.onTerminal((&command.Lag{Scope: w.name}).Do)
		require.Regexp(t, `^NAME +KIND +LAG +OLDEST +READY +LEASED +WAITING +DEAD\n`, table)
		require.Regexp(t, name+`/billing +queue +3 +\S+ +3 +0 +0 +0\n`, table)
		require.Regexp(t, name+`/reporting +group +2 +\S+ +- +- +- +-\n`, table)
		require.Contains(t, w.cli().start("lag", w.name+"/ordres").ends(1).errOut.String(), "ordres")
	})
}

func TestATerminalGetsNoControlCharacters(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic, _ := w.namedTopic("orders", 1)
		w.post(topic+"/messages", `{"messages":[{"payload_text":"\u001b[2Jé\r\n\u009b\u202e","headers":{"a\u0007":"\u001b"}},{"payload_json":{"a":"%s"}}]}`, "\u009b").is(201)
		screen := w.onTerminal((&command.Tail{Topic: client.Topic{Stream: w.name, Name: "orders"}, NoFollow: true}).Do)
		require.Contains(t, screen, `  0:0  a\a="\x1b"  \x1b[2Jé\r\n\u009b\u202e`+"\n")
		require.Contains(t, screen, `  0:1  {"a":"\u009b"}`+"\n")
		require.NotContains(t, w.cli().start("send", w.name+"/\x1b[2J", "x").ends(1).errOut.String(), "\x1b")
	})
}
