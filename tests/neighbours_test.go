package tests

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/sandbox"
	"iggy-gateway/internal/wire"
)

// twins creates a topic with the same name and id in the world's stream and in another.
func (w *world) twins() (mine, theirs string) {
	other := w.post("/streams", `{"name":%q}`, unique("s")).is(201).header.Get("Location")
	for _, stream := range []string{w.stream, other} {
		w.post(stream+"/topics", `{"name":"orders"}`).is(201)
		w.send(stream+"/topics/orders", 0, "a", "b")
		w.put(stream+"/topics/orders/consumers/d/offsets/0", `{"stored_offset":0}`).is(200)
	}
	return w.stream + "/topics/orders", other + "/topics/orders"
}

func (c caller) request(line string) *reply {
	parts := append(strings.SplitN(line, " ", 3), "")
	return c.try(parts[0], parts[1], parts[2])
}

// hold keeps the first command of a kind from the server until release is called.
func (w *world) hold(command string) (awaitHeld, release func()) {
	gate := make(chan struct{})
	var held atomic.Bool
	w.sandbox.Intercept(func(cmd wire.Command) (fault sandbox.Fault) {
		if cmd.Spec().Name == command && !held.Swap(true) {
			fault.Hold = gate
		}
		return fault
	})
	release = sync.OnceFunc(func() { close(gate) })
	w.t.Cleanup(release)
	return func() { eventually(w.t, command+" is held", held.Load) }, release
}

func TestWorkOnOneTopicHoldsUpNoOther(t *testing.T) {
	for command, requests := range map[string][2]string{
		"purge_topic":    {"POST %s/purge", "POST %s/messages/raw x"},
		"add_partitions": {`PUT %s/partitions {"partitions_count":2}`, `PUT %s/partitions {"partitions_count":2}`},
		"delete_offset":  {"DELETE %s/consumers/d/offsets/0", "DELETE %s/consumers/d/offsets/0"},
		"store_offset":   {`POST %s/consumers/c/poll {"auto_commit":true}`, `POST %s/consumers/c/poll {"auto_commit":true}`},
	} {
		t.Run(command, func(t *testing.T) {
			on(t, []string{"0.8", "0.9"}, func(t *testing.T, w *world) {
				mine, theirs := w.twins()
				neighbour, _ := w.user(`{"global":{"manage_streams":true,"send_messages":true,"poll_messages":true}}`)
				awaitHeld, release := w.hold(command)
				slow := later(func() *reply { return w.request(fmt.Sprintf(requests[0], mine)) })
				awaitHeld()
				for _, topic := range []string{theirs, strings.Replace(theirs, "orders", "0", 1)} {
					var answered atomic.Bool
					other := later(func() *reply {
						defer answered.Store(true)
						return neighbour.request(fmt.Sprintf(requests[1], topic))
					})
					eventually(t, "the neighbour is served", answered.Load)
					require.Contains(t, []int{200, 201, 204}, other().status)
				}
				release()
				require.Contains(t, []int{200, 204}, slow().status)
			}, "--backend-timeout", "2m")
		})
	}
}

func TestWorkOnTheSameTopicTakesTurnsHoweverItIsNamed(t *testing.T) {
	on(t, []string{"0.9"}, func(t *testing.T, w *world) {
		topic, _ := w.twins()
		byNumbers := fmt.Sprintf("/streams/%s/topics/0", w.get(w.stream).text("id"))
		other, _ := w.user(`{"global":{"send_messages":true,"poll_messages":true}}`)
		for _, c := range []struct{ held, first, second, follows string }{
			{"delete_offset", "DELETE %s/consumers/d/offsets/0", "DELETE %s/consumers/d/offsets/0", "delete_offset"}, // two at once panic a primary
			{"purge_topic", "POST %s/purge", "POST %s/messages/raw after", "send"},
		} {
			awaitHeld, release := w.hold(c.held)
			first := later(func() *reply { return w.request(fmt.Sprintf(c.first, topic)) })
			awaitHeld()
			before := w.commands(c.follows)
			second := later(func() *reply { return other.request(fmt.Sprintf(c.second, byNumbers)) })
			require.Never(t, func() bool { return w.commands(c.follows) > before }, 300*time.Millisecond, 10*time.Millisecond)
			release()
			first().is(204)
			require.Contains(t, []int{201, 204}, second().status)
		}
		w.get(topic + "/messages").holds("after")
	})
}

func TestTimeInTheGatewaysQueueIsNotTheServersSilence(t *testing.T) {
	on(t, []string{"0.8", "0.9"}, func(t *testing.T, w *world) {
		const sends = 30
		topic := w.topic(sends)
		w.send(topic, 0, "first")
		logins := w.commands("login")
		w.sandbox.Intercept(func(cmd wire.Command) sandbox.Fault {
			if _, send := cmd.(*wire.Send); send {
				time.Sleep(150 * time.Millisecond)
			}
			return sandbox.Fault{}
		})
		for _, r := range together(sends, func(n int) *reply { return w.try(http.MethodPost, topic+"/messages", w.batch(n, "x")) }) {
			r.is(201)
		}
		w.get(topic).has("messages_count", "%d", sends+1)
		require.Equal(t, logins, w.commands("login"), "a healthy connection was closed")
	}, "--backend-timeout", "3s", "--pool-size", "1", "--recheck", "1h")
}

// together makes requests at once, and returns their replies in order.
func together(count int, request func(n int) *reply) []*reply {
	replies := make([]*reply, count)
	var requests sync.WaitGroup
	for n := range count {
		requests.Go(func() { replies[n] = request(n) })
	}
	requests.Wait()
	return replies
}

func TestManyGoodCredentialsFromOneAddressQueue(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		var tokens []string
		for range 3 {
			owner, _ := w.user(`{}`)
			minter := w.bearer(w.accessToken(owner, "minter"))
			for _, name := range numbered("token", 99) {
				tokens = append(tokens, w.accessToken(minter.fast(), name))
			}
		}
		if w.sandbox != nil {
			w.sandbox.Intercept(func(cmd wire.Command) sandbox.Fault {
				if _, login := cmd.(*wire.LoginWithToken); login {
					time.Sleep(100 * time.Millisecond)
				}
				return sandbox.Fault{}
			})
		}
		restarted := w.replica().fast()
		for _, r := range together(len(tokens), func(n int) *reply { return restarted.bearer(tokens[n]).try(http.MethodGet, "/me", "") }) {
			r.is(200)
		}
	})
}

func TestABurstOfGuessesIsThrottledBeforeItReachesTheServer(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		w.sandbox.Intercept(func(cmd wire.Command) sandbox.Fault {
			if _, login := cmd.(*wire.Login); login {
				time.Sleep(10 * time.Millisecond)
			}
			return sandbox.Fault{}
		})
		before, start := w.commands("login"), time.Now()
		together(200, func(int) *reply { return w.as("victim", unique("guess")).fast().try(http.MethodGet, "/me", "") })
		require.LessOrEqual(t, w.commands("login")-before, 10+1+int(time.Since(start).Seconds()), "ten at once, and one a second")
	})
}

// throttle makes a caller's address use up its failures.
func (c caller) throttle(token func() string) {
	c.t.Helper()
	eventually(c.t, "the caller is throttled", func() bool { return c.bearer(token()).fast().get("/me").status == 429 })
}

// newcomersAreServed requires that credentials which the gateway has never seen work at once.
func (w *world) newcomersAreServed(via func(caller) caller) {
	w.t.Helper()
	var users []caller
	for range 10 {
		user, _ := w.user(`{}`)
		users = append(users, user)
	}
	for _, user := range users {
		via(user).get("/me").is(200)
	}
}

func TestAStaleTokenThrottlesNobodyElse(t *testing.T) {
	on(t, anyModel, func(_ *testing.T, w *world) {
		w.newcomersAreServed(func(user caller) caller {
			w.throttle(func() string { return "stale" })
			return user
		})
	})
}

func TestOnlyATrustedProxyNamesTheCaller(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		guess := func() string { return unique("guess") }
		w.newcomersAreServed(func(user caller) caller {
			w.with("X-Forwarded-For", unique("forged")+", 203.0.113.7, 192.0.2.1").throttle(guess)
			return user.with("X-Forwarded-For", "203.0.113.8, 192.0.2.1")
		})
		eventually(t, "the caller is logged", func() bool { return strings.Contains(w.main.log.String(), `"remote":"203.0.113.8"`) })

		direct, address := w.replica("--trusted-proxy", "192.0.2.0/24"), 0
		eventually(t, "a forged header does not help", func() bool {
			address++
			return direct.with("X-Forwarded-For", fmt.Sprintf("2001:db8::%x", address)).bearer(guess()).fast().get("/me").status == 429
		})
		direct.stop()
		require.NotContains(t, direct.log.String(), "2001:db8")
	}, "--trusted-proxy", "127.0.0.1,192.0.2.0/24")
}

func TestAnnouncedBodiesHoldNoMemory(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		topic := w.topic(1)
		for _, route := range slices.Repeat([]string{"/messages", "/messages/raw", "/messages/lines"}, 4) {
			w.beginPost(w.caller, topic+route, 16<<20)
		}
		for range 70 {
			w.beginPost(w.caller, topic+"/messages/lines", 1<<30)
		}
		eventually(t, "the uploads have begun", func() bool { return w.metric("iggy_gateway_open_streams") == 74 })
		require.Zero(t, w.metric("iggy_gateway_memory_reserved_bytes"))
		w.post(topic+"/messages/raw", "%s", strings.Repeat("x", 10_000)).is(201)
	}, "--body-timeout", "2m")
}

func TestAReplyThatNobodyTakesFreesItsConnection(t *testing.T) {
	on(t, anyModel, func(t *testing.T, w *world) {
		for _, path := range []string{"/docs/swagger-ui-bundle.js", "/console/console.css", "/metrics", "/healthz"} {
			conn, err := net.Dial("tcp", w.main.Address)
			require.NoError(t, err)
			require.NoError(t, conn.SetWriteDeadline(time.Now().Add(time.Minute)))
			requests := []byte(strings.Repeat("GET "+path+" HTTP/1.1\r\nHost: x\r\n\r\n", 100))
			for err == nil {
				_, err = conn.Write(requests)
			}
			require.NotErrorIs(t, err, os.ErrDeadlineExceeded, "the gateway kept the connection for %s", path)
			require.NoError(t, conn.Close())
		}
	}, "--body-timeout", "500ms", "--log-level", "warn")
}
