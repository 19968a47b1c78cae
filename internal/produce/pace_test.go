package produce

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/iggy"
)

const (
	testTick  = 8 * time.Millisecond
	roundTrip = 400 * time.Microsecond
	// simulated is how long each simulation runs, on a clock of its own.
	simulated = 2 * time.Minute
)

// A sender sends between two times, about pause apart. If it waits, the pause begins at the reply.
type sender struct {
	from, until time.Duration
	pause       time.Duration
	waits       bool

	sent, held int
}

func (s *sender) heldShare() float64 { return float64(s.held) / float64(s.sent) }

func simulate(tick time.Duration, suits bool, senders ...*sender) {
	type event struct {
		at      time.Duration
		sender  *sender
		isReply bool
	}
	var events []event
	schedule := func(e event) {
		events = slices.Insert(events, sort.Search(len(events), func(i int) bool { return events[i].at > e.at }), e)
	}
	random := rand.New(rand.NewPCG(1, 2))
	p := &pace{linger: Linger{Tick: tick, Suits: func(iggy.TopicRef) bool { return suits }}}
	for _, s := range senders {
		schedule(event{at: s.from, sender: s})
	}
	for len(events) > 0 {
		now, s, isReply := events[0].at, events[0].sender, events[0].isReply
		events = events[1:]
		if isReply {
			p.end()
		} else {
			p.begin(now)
			hold := p.hold(now)
			s.sent++
			if hold > 0 {
				s.held++
			}
			schedule(event{now + hold + roundTrip, s, true})
		}
		if next := now + time.Duration(random.ExpFloat64()*float64(s.pause)); isReply == s.waits && next < s.until {
			schedule(event{at: next, sender: s})
		}
	}
}

func TestOnlySendsThatWouldShareATickLinger(t *testing.T) {
	for name, test := range map[string]struct {
		sender      sender
		tick        time.Duration
		suits       bool
		least, most float64
	}{
		"500 a second":                    {sender{pause: 2 * time.Millisecond}, testTick, true, 0.6, 1},
		"1,000 a second":                  {sender{pause: time.Millisecond}, testTick, true, 0.7, 1},
		"50 a second":                     {sender{pause: 20 * time.Millisecond}, testTick, true, 0, 0},
		"so many that they merge anyway":  {sender{pause: 100 * time.Microsecond}, testTick, true, 0, 0},
		"one at a time":                   {sender{pause: 100 * time.Microsecond, waits: true}, testTick, true, 0, 0},
		"to a topic that it doesn't suit": {sender{pause: time.Millisecond}, testTick, false, 0, 0},
		"with no tick":                    {sender{pause: time.Millisecond}, 0, true, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			test.sender.until = simulated
			simulate(test.tick, test.suits, &test.sender)
			require.GreaterOrEqual(t, test.sender.heldShare(), test.least)
			require.LessOrEqual(t, test.sender.heldShare(), test.most)
		})
	}
}

func TestSendersWhoWaitForTheirRepliesKeepTheirRate(t *testing.T) {
	for _, count := range []int{2, 4, 16, 64} {
		for _, pause := range []time.Duration{100 * time.Microsecond, 2 * time.Millisecond, 10 * time.Millisecond, 40 * time.Millisecond} {
			sentWith := func(tick time.Duration) (sent float64) {
				senders := make([]*sender, count)
				for i := range senders {
					senders[i] = &sender{until: simulated / 6, pause: pause, waits: true}
				}
				simulate(tick, true, senders...)
				for _, s := range senders {
					sent += float64(s.sent)
				}
				return sent
			}
			least := 7.0 / 8
			if pause < testTick { // lingering would cost these most of their rate, and is given up at once
				least = 0.96
			}
			require.GreaterOrEqual(t, sentWith(testTick)/sentWith(0), least, fmt.Sprint(count, " senders who pause for ", pause))
		}
	}
}

func TestASenderWhoWaitsIsNoticedAmongThoseWhoDoNot(t *testing.T) {
	steady := &sender{until: simulated, pause: time.Millisecond}
	joining := &sender{from: simulated / 2, until: simulated, pause: 100 * time.Microsecond, waits: true}
	simulate(testTick, true, steady, joining)
	require.Positive(t, steady.held)
	require.Less(t, joining.heldShare(), 0.02)
}

func TestTheLastSenderIsSoonHeldNoMore(t *testing.T) {
	const handover = 2 * time.Second
	steady := &sender{until: handover, pause: time.Millisecond}
	last := &sender{from: handover, until: simulated, waits: true}
	simulate(testTick, true, steady, last)
	require.Positive(t, last.held)
	require.Less(t, last.held, 10)
}

func TestHeldSendsLeaveTogetherWithinATick(t *testing.T) {
	p := &pace{linger: Linger{Tick: testTick}, spell: spell{lingering: true}}
	for now := 5 * testTick; now < 6*testTick; now += time.Millisecond {
		require.Equal(t, 6*testTick, now+p.hold(now))
	}
}
