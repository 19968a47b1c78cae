package tests

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// socketExamples returns the commands that run the manual's examples, which use Python's websockets and Node's ws.
func socketExamples(t *testing.T) map[string][]string {
	// Node looks for packages beside the file.
	folder := t.TempDir()
	modules, err := filepath.Abs("programs/node_modules")
	require.NoError(t, err)
	require.NoError(t, os.Symlink(modules, filepath.Join(folder, "node_modules")))
	copied := filepath.Join(folder, "socket_client.mjs")
	writeText(t, copied, readText(t, "../docs/examples/socket_client.mjs"))
	return map[string][]string{"python": {"python", "../docs/examples/socket_client.py"}, "node": {"node", copied}}
}

func TestProgramsSendAndWorkOverSocketsThroughARollingRestart(t *testing.T) {
	needPrograms(t)
	t.Parallel()
	for language, command := range socketExamples(t) {
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			t.Run(fmt.Sprint(language, " ", signal), func(t *testing.T) {
				realOr(t, anyModel, func(t *testing.T, w *world) { sendAndWorkThroughRestarts(t, w, command, signal) })
			})
		}
	}
}

func sendAndWorkThroughRestarts(t *testing.T, w *world, command []string, signal syscall.Signal) {
	w.needQueues()
	topic := w.topic(3)
	lease := `"lease":"1h"` // so a delivery that a clean stop has lost would never come again
	if signal == syscall.SIGKILL {
		lease = `"lease":"5s"`
	}
	queue := w.queue(topic, lease)
	token := w.mint(w.caller, `"topic":%q,"actions":["send","consume"],"queue":%q`, path.Base(topic), path.Base(queue)).token()
	replicas, _ := w.spawnPeers()
	front := startBalancer(t, replicas).fast()
	example := func(args ...string) *exec.Cmd {
		args[1] = "ws" + strings.TrimPrefix(front.url, "http") + args[1] + "/socket"
		program := exec.Command(command[0], slices.Concat(command[1:], args)...)
		program.Env = append(os.Environ(), "TOKEN="+token)
		return program
	}
	handled := []*lockedBuffer{{}, {}, {}}
	for _, output := range handled {
		worker := example("work", queue)
		worker.Stdout = output
		startProgram(t, worker)
	}
	allHandled := func() (texts []string) {
		for _, output := range handled {
			texts = append(texts, strings.Fields(output.String())...)
		}
		return texts
	}
	sender := example("send", w.stream, path.Base(topic))
	input, err := sender.StdinPipe()
	require.NoError(t, err)
	startProgram(t, sender)

	// Lines keep coming, so that each restart meets sends and leases.
	typing, stopTyping := context.WithCancel(t.Context())
	typed := later(func() (texts []string) {
		defer input.Close()
		for ; typing.Err() == nil; time.Sleep(20 * time.Millisecond) {
			lines := numbered(fmt.Sprint(len(texts), "-"), 32)
			if _, err := io.WriteString(input, strings.Join(lines, "\n")+"\n"); err != nil {
				break
			}
			texts = append(texts, lines...)
		}
		return texts
	})
	defer stopTyping()
	awaitMoreWork := func() {
		goal := len(allHandled()) + 600
		eventually(t, "work goes on", func() bool {
			time.Sleep(50 * time.Millisecond)
			return len(allHandled()) >= goal
		})
	}
	for _, replica := range replicas {
		awaitMoreWork()
		replica.signal(signal)
		awaitMoreWork()
		replica.start()
		replica.awaitListening()
	}
	awaitMoreWork()
	stopTyping()
	require.NoError(t, sender.Wait())
	require.Equal(t, typed(), w.allTexts(topic), "each line is stored once, in order")

	eventually(t, "the backlog is worked off", func() bool {
		time.Sleep(50 * time.Millisecond)
		return front.try(http.MethodGet, queue, "").text("backlog") == "0"
	})
	got := slices.Sorted(slices.Values(allHandled()))
	repeats := len(got) - len(typed())
	require.Equal(t, slices.Sorted(slices.Values(typed())), slices.Compact(got))
	t.Log(len(typed()), "lines were sent, and", repeats, "were handled again")
	if signal == syscall.SIGTERM {
		require.Zero(t, repeats)
	}
}

func TestProgramsThatSendOverSocketsHoldNoLineBackAndReportRefusals(t *testing.T) {
	needPrograms(t)
	t.Parallel()
	for language, command := range socketExamples(t) {
		t.Run(language, func(t *testing.T) {
			realOr(t, anyModel, func(t *testing.T, w *world) {
				topic := w.topic(1)
				sender := func(route, topic string) *exec.Cmd {
					url := "ws" + strings.TrimPrefix(w.url, "http") + route
					program := exec.CommandContext(t.Context(), command[0], slices.Concat(command[1:], []string{"send", url, topic})...)
					program.Env = append(os.Environ(), "PYTHONWARNINGS=error", "TOKEN="+w.accessToken(w.caller, unique("t")))
					return program
				}

				slow := sender(topic+"/socket", path.Base(topic)) // on which events come between the answers
				input, err := slow.StdinPipe()
				require.NoError(t, err)
				startProgram(t, slow)
				var typed []string
				for _, lines := range [][]string{{"alone"}, numbered("m", 1000)} {
					_, err = io.WriteString(input, strings.Join(lines, "\r\n")+"\r\n\r\n")
					require.NoError(t, err)
					typed = append(typed, lines...)
					eventually(t, "the lines are stored while the input is open", func() bool { return slices.Equal(typed, w.allTexts(topic)) })
				}
				require.NoError(t, input.Close())
				require.NoError(t, slow.Wait())

				for route, cause := range map[string]string{"/socket": "has no topic", "/sockets": "no such route", "/events": "not a WebSocket"} {
					refused := sender(topic+route, "missing")
					refused.Stdin = strings.NewReader("one\n")
					output, err := refused.CombinedOutput()
					require.Error(t, err, route)
					require.Contains(t, string(output), cause)
				}
			})
		})
	}
}

func TestProgramOfTheManualUsesSockets(t *testing.T) {
	needPrograms(t)
	t.Parallel()
	gateway := runExamples(t, examplesOf(t, "docs/sockets.md"), "--sandbox")
	program := strings.ReplaceAll(fromManual(t, "sockets.md", "python"), "localhost:8080", gateway.address)
	output := outputOf(t, "python", "-c", program)
	require.Regexp(t, `^(\{"ref":\d,"result":\{"results":.*\n){3}\{"ref":2,"result":\{"count":3\}\}\none\ntwo\nthree\n?$`, output)
}
