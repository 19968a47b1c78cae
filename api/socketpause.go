package api

import (
	"maps"
	"net/http"

	"github.com/zeebo/xxh3"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/translate"
)

// After a send has failed, the sends behind it must not be stored ahead of its retry. Some of those are still on their way,
// so the gateway cannot simply refuse what it has read. Instead it pauses the topic on that socket:
//
//   - A ping goes out with the failure. Every frame before its pong was sent before the failure reached the caller, and is refused.
//   - A WebSocket library answers a ping sooner than its program sees the failure. So if any send has failed in a way that a retry
//     can cure, as a refused one has, the pause also lasts until the caller repeats that send or the first that failed.

// sendPauses has the paused topics of one socket. A pause of unknownTopic covers them all.
type sendPauses struct {
	byTopic map[frameTopic]*sendPause
	// refusal, if set, is what every later send gets. The socket is ending then.
	refusal error
}

type sendPause struct {
	// mark is that of the ping which went out with the newest failure.
	mark   uint64
	failed sendIdentity
	// retryable is the first send whose retry can succeed, or nil. It may be the failed one.
	retryable *sendIdentity
}

// A sendIdentity tells a send's retry, which has its ref or its messages.
type sendIdentity struct {
	ref string
	// body is a hash, or 0 for a frame that could not be read.
	body uint64
}

func identityOf(send *sendFrame) sendIdentity {
	identity := sendIdentity{ref: "null"}
	if send.Ref != nil {
		identity.ref = string(send.Ref)
	}
	if send.body != nil {
		identity.body = xxh3.Hash(send.body)
	}
	return identity
}

func (i sendIdentity) isRepeatedBy(other sendIdentity) bool {
	return i.ref == other.ref || i.body != 0 && i.body == other.body
}

// endsWith reports whether a send may be stored, and the pause is over.
func (p *sendPause) endsWith(send *sendFrame) bool {
	if send.seenMark < p.mark {
		return false
	}
	if p.retryable == nil {
		return true
	}
	identity := identityOf(send)
	return p.failed.isRepeatedBy(identity) || p.retryable.isRepeatedBy(identity)
}

func (s *sendPauses) coverAllTopics() bool { return s.byTopic[unknownTopic] != nil }

func (s *sendPauses) refuseAll(err error) {
	if s.refusal == nil {
		s.refusal = err
	}
}

// admit ends the pauses that a send ends. It fails if one is left that covers the send.
func (s *sendPauses) admit(send *sendFrame) error {
	for _, topic := range []frameTopic{unknownTopic, send.topic} {
		if pause := s.byTopic[topic]; pause != nil && pause.endsWith(send) {
			delete(s.byTopic, topic)
		}
	}
	if s.covering(send) != nil {
		return iggy.Errorf(iggy.EarlierSendFailed, "An earlier send has failed.") // noteFailure says which
	}
	return s.refusal
}

func (s *sendPauses) covering(send *sendFrame) *sendPause {
	if own := s.byTopic[send.topic]; own != nil {
		return own
	}
	return s.byTopic[unknownTopic]
}

// noteFailure pauses a send's topic, unless it is paused. If the send was refused for that reason, it tells the caller how to go on.
func (s *sendPauses) noteFailure(send *sendFrame, problem *translate.Problem, newMark func() uint64) {
	pause := s.covering(send)
	if pause == nil {
		pause = s.add(send)
	}
	refused := problem.Code == string(iggy.EarlierSendFailed)
	if !refused {
		pause.mark = newMark()
	}
	canSucceed := refused || problem.Status == http.StatusTooManyRequests || problem.Status >= http.StatusBadGateway
	if canSucceed && pause.retryable == nil {
		pause.retryable = new(identityOf(send))
	}
	if refused {
		problem.Detail = "Nothing was stored, because the send with ref " + pause.failed.ref + " has failed and this one must not overtake its retry. " +
			"Wait for the answers to all sends in flight. Then send again in order, with the same refs, from ref " + pause.retryable.ref + " on."
	}
}

// mostPauses bounds the memory of a caller who fails in ever more topics.
const mostPauses = 64

func (s *sendPauses) add(send *sendFrame) *sendPause {
	maps.DeleteFunc(s.byTopic, func(_ frameTopic, p *sendPause) bool { return p.retryable == nil && p.mark <= send.seenMark })
	pause := &sendPause{failed: identityOf(send)}
	if len(s.byTopic) == mostPauses {
		s.refuseAll(iggy.Errorf(iggy.Conflict, "Sends to more than %d topics have failed and wait for their retries. Connect again.", mostPauses))
		return pause
	}
	if s.byTopic == nil {
		s.byTopic = map[frameTopic]*sendPause{}
	}
	s.byTopic[send.topic] = pause
	return pause
}
