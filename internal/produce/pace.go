package produce

import (
	"sync"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
)

// Linger says when sends may be held back for others to join them.
type Linger struct {
	// Tick is the longest that one is held. With 0, none is.
	Tick time.Duration
	// Suits reports whether a topic's readers would lose nothing by it. It is asked a few times a second while the topic is busy.
	Suits func(iggy.TopicRef) bool
}

// A pace decides whether one user's sends to one topic linger.
//
// Sends that come thick but seldom overlap find nothing to merge with, so each costs a command. Holding them until the
// next tick lets them share one. That suits senders who send whenever they have something. It would slow those who
// wait for one reply before they send the next, and nothing in a request tells the two apart.
//
// So a pace works in spells. In one it measures the rate at which sends come when none lingers. In the next they linger,
// but only for as long as they keep coming at that rate.
type pace struct {
	linger Linger
	topic  iggy.TopicRef

	mu sync.Mutex
	// underWay counts the sends that have not been answered.
	underWay int
	spell
}

// A spell is a time in which sends either linger or are measured. Its times count from the Producer's start.
type spell struct {
	began, lasts time.Duration
	lingering    bool

	// How many sends have come, and how many of them found no other under way.
	sends, alone int

	// While lingering: a send is due every interval, and the next by the time due. A later one ends the spell.
	interval, due time.Duration
}

const (
	measuringSpell = 250 * time.Millisecond
	// lingeringSpell is also how long a sender who joins in and waits for its replies can go unnoticed.
	lingeringSpell = 4 * time.Second
	// restingSpell is the measuring spell after lingering has slowed the senders, so that trying costs them next to nothing.
	restingSpell = 4 * time.Second
	// leeway is by how many sends a lingering spell may fall behind, since they do not come evenly.
	leeway = 32
)

type paceKey struct {
	user  uint32
	topic iggy.TopicRef
}

func (p *Producer) paceOf(c *backend.Client, topic iggy.TopicRef) *pace {
	return entryOf(p.paces, paceKey{c.UserID(), topic}, func() *pace { return &pace{linger: p.linger, topic: topic} })
}

// begin counts a send in. Each needs an end.
func (p *pace) begin(now time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.over(now) {
		p.spell = p.next(now)
	}
	if p.lingering {
		p.due = min(p.due+p.interval, now+leeway*p.interval)
	}
	p.sends++
	if p.underWay == 0 {
		p.alone++
	}
	p.underWay++
}

func (p *pace) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.underWay--
}

// hold returns how long a command should wait for more sends. All topics have the same ticks, and so share a wake-up.
func (p *pace) hold(now time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.lingering {
		return 0
	}
	return p.linger.Tick - now%p.linger.Tick
}

func (s *spell) over(now time.Duration) bool {
	return now >= s.began+s.lasts || s.lingering && now > s.due
}

// next returns the spell that follows the present one.
func (p *pace) next(now time.Duration) spell {
	lasted := now - p.began
	switch {
	case p.lingering && time.Duration(p.sends)*p.interval < lasted: // they were slow all along, and did not merely pause
		return spell{began: now, lasts: restingSpell}
	case p.lingering || !p.worthLingering(lasted):
		return spell{began: now, lasts: measuringSpell}
	}
	measured := lasted / time.Duration(p.sends)
	interval := measured * 8 / 7 // the rate may sink by an eighth
	return spell{began: now, lasts: lingeringSpell, lingering: true, interval: interval, due: now + leeway*interval}
}

// worthLingering judges a measuring spell.
func (p *pace) worthLingering(lasted time.Duration) bool {
	severalSenders := p.alone < p.sends
	mergeAnyway := p.alone < p.sends/4
	twoToATick := time.Duration(p.sends)*p.linger.Tick >= 2*lasted
	return severalSenders && !mergeAnyway && twoToATick && p.linger.Suits(p.topic)
}
