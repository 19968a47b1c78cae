package api

import (
	"bytes"
	"cmp"
	"errors"
	"math/rand/v2"
	"sync"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/contain"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/produce"
	"iggy-gateway/internal/service"
	"iggy-gateway/translate"
)

// A socketSender is the frameHandler of a stream's socket. It stores the sends to each topic in the order of their frames.
// One goroutine does that, and runs only while frames wait. Those that arrive during a write go together in the next.
type socketSender struct {
	*socketCall
	// defaultTopic is nil if each send has to name its own.
	defaultTopic *iggy.Identifier
	// seed picks the partition of the messages that name none.
	seed uint32
	// pauses is for the storing goroutine alone.
	pauses sendPauses

	mu      sync.Mutex
	waiting []*sendFrame
	storing bool
}

// A sendFrame is a send, or a frame that cannot be read and may have been one.
type sendFrame struct {
	*incoming
	service.OrderedSend
	// topic is unknownTopic if it could not be read.
	topic frameTopic
	// body is that of the same send over HTTP.
	body []byte
	// fault, if set, is why the send is refused without being tried.
	fault error
}

type frameTopic struct {
	id    iggy.Identifier
	known bool
}

var unknownTopic frameTopic

func newSocketSender(s *socketCall, defaultTopic *iggy.Identifier) *socketSender {
	return &socketSender{socketCall: s, defaultTopic: defaultTopic, seed: rand.Uint32()}
}

// limit allows for the largest single message. decodeBatch holds every other send to the limit of a body.
func (s *socketSender) limit() int { return s.api.Limits.MessageBytes() }

func (s *socketSender) handle(frame *incoming, fault error) {
	send := &sendFrame{incoming: frame, fault: fault}
	if fault == nil {
		send.fault = s.decode(send)
	}
	if iggy.CodeOf(send.fault) == iggy.BodyTooLarge { // name the limit that a batch has
		send.fault = errFrameTooLarge(s.api.Limits.BodyBytes)
	}
	if send.fault != nil {
		// Only the answer is left to wait. No size is asked for, so this cannot fail.
		frame.dropText()
		send.body = nil
		_ = s.inFlight.reserve(s.ctx, &frame.slot, 0, sendOverhead)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = append(s.waiting, send)
	if !s.storing {
		s.storing = true
		go s.storeWaiting()
	}
}

// These are about what a send, each of its messages and each of their headers take besides their text.
const sendOverhead, messageOverhead, headerOverhead = 2 << 10, 512, 64

func (s *socketSender) decode(send *sendFrame) error {
	// The memory is reserved before it is taken. Each message has a brace, and each header a colon.
	messages := min(bytes.Count(send.Body, []byte("{")), s.api.Limits.Messages)
	headers := min(bytes.Count(send.Body, []byte(":")), translate.MaxHeadersPerRequest)
	if err := s.inFlight.reserve(s.ctx, &send.slot, send.size()+messages*messageOverhead+headers*headerOverhead, sendOverhead); err != nil {
		return err
	}

	body := buffer.Get(len(send.Body))
	parsed, err := translate.ParseSendFrame(body.B, send.Body)
	send.dropText()
	send.text, send.body = body, parsed.Body
	topic := cmp.Or(parsed.Topic, s.defaultTopic)
	if parsed.Topic != nil || err == nil && topic != nil {
		send.topic = frameTopic{*topic, true}
	}
	switch {
	case err != nil:
		return err
	case topic == nil:
		return iggy.Invalid(iggy.InvalidField, "topic", `is required, as in {"send": {"topic": "orders", "messages": […]}}`)
	}
	send.OrderedSend, err = s.api.decodeOrderedSend(parsed.Key, parsed.Body)
	return err
}

// decodeOrderedSend gives a send the digest of its HTTP request, so that either can be the retry of the other.
func (a *API) decodeOrderedSend(key string, body []byte) (service.OrderedSend, error) {
	batch, err := a.decodeBatch(body, "")
	send := service.OrderedSend{Batch: batch, Key: key}
	if key != "" {
		send.Digest = digestOfJSON(messagesPath, batch, body)
	}
	return send, err
}

func (s *socketSender) storeWaiting() {
	for run := s.takeRun(); run != nil; run = s.takeRun() {
		// After a panic the order can no longer be kept.
		if err := contain.Do(func() error { return s.storeRun(run) }); err != nil {
			s.pauses.refuseAll(err)
			s.connection.End(err)
		}
		for _, send := range run {
			send.Batch.Free()
			s.finish(send.incoming)
		}
	}
}

// largestRun bounds the bytes of a run of several sends. More would save no command.
const largestRun = 4 << 20

// takeRun removes the oldest waiting send, and the later ones to its topic. It returns nil if none waits.
func (s *socketSender) takeRun() (run []*sendFrame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) == 0 {
		s.waiting, s.storing = nil, false
		return nil
	}
	var others []*sendFrame
	size := 0
	for i, send := range s.waiting {
		size += len(send.body)
		sameTopic := send.topic == s.waiting[0].topic
		// No send may pass a frame that could have been for its topic.
		mayPass := send.topic != unknownTopic && s.waiting[0].topic != unknownTopic && !s.pauses.coverAllTopics()
		if i > 0 && (size > largestRun || !sameTopic && !mayPass) {
			others = append(others, s.waiting[i:]...)
			break
		}
		if sameTopic {
			run = append(run, send)
		} else {
			others = append(others, send)
		}
	}
	s.waiting = others
	return run
}

// storeRun answers sends to one topic, in order. It fails only if the socket has to end.
func (s *socketSender) storeRun(run []*sendFrame) error {
	out := buffer.Get(0)
	defer out.Free()
	stored := 0
	for len(run) > 0 {
		answers := s.storeFirst(run)
		for i := range answers {
			if answers[i].Problem == nil {
				stored++
			} else {
				s.pauses.noteFailure(run[i], answers[i].Problem, s.conn.Mark)
				s.record(run[i].Verb, &answers[i], 1)
			}
			out.B = translate.AppendAnswer(out.B, run[i].Ref, &answers[i])
		}
		run = run[len(answers):]
	}
	s.record(translate.VerbSend, &translate.Answer{}, stored)
	_ = s.conn.WriteLines(out.B) // the caller has left
	return s.pauses.refusal
}

// storeFirst tries the first send of a run, and as many after it as can go with it. It returns their answers.
func (s *socketSender) storeFirst(run []*sendFrame) []translate.Answer {
	pausedBy := s.pauses.admit(run[0])
	if err := cmp.Or(run[0].fault, pausedBy); err != nil {
		return []translate.Answer{s.refusal(err)}
	}
	ready := 0
	for ready < len(run) && run[ready].fault == nil {
		if run[ready].fault = s.connection.Count(); run[ready].fault == nil {
			ready++
		}
	}
	if ready == 0 {
		return []translate.Answer{s.refusal(run[0].fault)}
	}
	return s.store(run[:ready])
}

// store returns an answer for each of some sends that have been counted.
func (s *socketSender) store(run []*sendFrame) []translate.Answer {
	ordered := service.OrderedSends{Topic: iggy.TopicRef{Stream: s.topic.Stream, Topic: run[0].topic.id}, Seed: s.seed}
	ordered.Sends = make([]service.OrderedSend, len(run))
	for i, send := range run {
		ordered.Sends[i] = send.OrderedSend
	}
	var sent []produce.Sent
	c, err := s.openRequest(s.ctx)
	if err == nil {
		defer c.close()
		sent, err = c.session.SendInOrder(c.ctx, ordered)
	}
	if elsewhere, is := errors.AsType[*service.NotOwnerError](err); is {
		if answers := s.sendAtOwner(elsewhere.Key, ordered, run); answers != nil {
			return answers
		}
		c.session.StandIn() // every peer that comes before this replica is down
		sent, err = c.session.SendInOrder(c.ctx, ordered)
	}
	if err != nil {
		sent = produce.SkipRest([]produce.Sent{{Err: err}}, len(run))
	}
	return answersTo(sent, s.refusal)
}

// answersTo turns the outcomes of sends into their answers.
func answersTo(sent []produce.Sent, refusal func(error) translate.Answer) []translate.Answer {
	const resultSize = 110
	answers := make([]translate.Answer, len(sent))
	results := make([]byte, 0, resultSize*len(sent))
	for i, outcome := range sent {
		if outcome.Err != nil {
			answers[i] = refusal(outcome.Err)
			answers[i].Problem.Results = translate.NewSendResults(outcome.Results)
		} else {
			start := len(results)
			results = translate.AppendSendResults(results, outcome.Results)
			answers[i].Result = results[start:]
		}
		answers[i].Replayed = outcome.Repeated
	}
	return answers
}
