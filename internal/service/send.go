package service

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"iggy-gateway/internal/auth"
	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/produce"
)

// Send is produce.Producer.Send.
func (s *Session) Send(ctx context.Context, ref iggy.TopicRef, batch produce.Batch) ([]produce.Result, error) {
	if err := s.allowSend(ctx, ref); err != nil {
		return nil, err
	}
	if err := s.checkSend(ctx, ref, batch); err != nil {
		return nil, err
	}
	return s.store(ctx, ref, batch)
}

// checkSend checks all that a batch holds.
func (s *Session) checkSend(ctx context.Context, ref iggy.TopicRef, batch produce.Batch) error {
	if most := s.service.cfg.Limits.Messages; len(batch.Messages) > most {
		return iggy.Errorf(iggy.TooManyMessages, "A request may hold %d messages. Split the batch.", most)
	}
	for i := range batch.Messages {
		if err := s.checkMessage(ref, &batch.Messages[i], i); err != nil {
			return err
		}
	}
	return s.checkBatch(ctx, ref, batch.Messages)
}

// checkMessage checks a message's size and the headers that the gateway acts on. The schema and the server's own limits are checked elsewhere.
// index is the message's place in a batch, or -1 in an upload.
func (s *Session) checkMessage(ref iggy.TopicRef, m *iggy.Message, index int) error {
	if most := s.service.cfg.Limits.PayloadBytes; len(m.Payload) > most {
		return iggy.Errorf(iggy.BodyTooLarge, "A payload is larger than %d bytes.", most)
	}
	fault := checkKeyTag(m)
	if fault == nil && !m.Restored {
		fault = iggy.CheckNotBefore(m.Headers)
	}
	if fault != nil {
		place := "message."
		if index >= 0 {
			place = fmt.Sprintf("messages[%d].", index)
		}
		return iggy.Invalid(iggy.InvalidMessage, place+fault.Field, "%s", fault.Message)
	}
	return s.caller.CheckDelay(onTopic(ref), m)
}

// checkKeyTag is iggy.CheckNoKeyTag for both forms of a message's headers.
func checkKeyTag(m *iggy.Message) *iggy.FieldError {
	if bytes.Contains(m.RawHeaders, []byte(iggy.KeyTagHeader)) { // every layout has the keys as plain bytes
		return &iggy.FieldError{Field: "raw_headers", Message: "has " + iggy.KeyTagHeader + ", which is set only by the gateway. Leave it out"}
	}
	return iggy.CheckNoKeyTag(m.Headers)
}

// store is for a batch that is allowed, and whose messages have been checked.
func (s *Session) store(ctx context.Context, ref iggy.TopicRef, batch produce.Batch) ([]produce.Result, error) {
	if err := s.stamp(ref, batch); err != nil {
		return nil, err
	}
	return s.service.cfg.Producer.Send(ctx, s.client, ref, batch)
}

// stamp is the last step before a write. It adds the headers that the caller's grant and trace give each message.
func (s *Session) stamp(ref iggy.TopicRef, batch produce.Batch) error {
	if err := s.checkCredential(); err != nil { // the grants may have changed while the body arrived
		return err
	}
	if err := s.caller.ScopeFor(auth.Send, onTopic(ref)).Stamp(batch.Messages); err != nil {
		return err
	}
	s.addTrace(batch.Messages)
	return nil
}

// addTrace lets the trace that a request came with travel on in its messages.
func (s *Session) addTrace(messages []iggy.Message) {
	if !s.service.cfg.PassTraces || len(s.caller.Trace) == 0 {
		return
	}
	for i := range messages {
		m := &messages[i]
		if _, ownTrace := iggy.FindField(m.Headers, s.caller.Trace[0].Key); ownTrace || len(m.RawHeaders) > 0 {
			continue
		}
		for _, field := range s.caller.Trace {
			if _, own := iggy.FindField(m.Headers, field.Key); !own {
				m.Headers = append(m.Headers, field)
			}
		}
	}
}

// A KeyedSend is a send that is stored once, however often it is repeated.
type KeyedSend struct {
	Topic iggy.TopicRef
	Batch produce.Batch
	Key   string
	// Digest tells a repeat from another send under the same key. It is stored, so it has to be the same in every release.
	Digest [sha256.Size]byte
}

// SendOnce stores what no earlier send with the same key has, and reports whether the results are all those of earlier sends.
// The results and the error are as those of Send.
func (s *Session) SendOnce(ctx context.Context, send KeyedSend) (_ []produce.Result, repeated bool, _ error) {
	if err := s.allowSend(ctx, send.Topic); err != nil {
		return nil, false, err
	}
	ownerKey, err := s.checkOwnerOfKeys(ctx, send.Topic)
	if err != nil {
		return nil, false, err
	}
	return s.service.cfg.KeyedSends.Once(ctx, s.whileOwner(ownerKey, s.keyed(ctx, send)))
}

// checkOwnerOfKeys fails if a peer owns the caller's idempotency keys in a topic, and returns what the owner is chosen by.
// One replica has all of them, so that sends with different keys can share a command and still be stored in order.
func (s *Session) checkOwnerOfKeys(ctx context.Context, ref iggy.TopicRef) (ownerKey string, _ error) {
	if s.service.cfg.Peers == nil {
		return "", nil
	}
	layout, err := s.client.Sender().RecentLayout(ctx, ref) // a repeat may give the topic's id instead of its name
	if err != nil {
		return "", backend.NotWritten(err)
	}
	ownerKey = fmt.Sprint("keys ", s.UserID(), " ", s.caller.IdempotencyScope(), " ", layout.Name)
	return ownerKey, s.checkStillOwner(ownerKey)
}

func (s *Session) checkStillOwner(ownerKey string) error {
	if !s.mayBeElsewhere() {
		return nil
	}
	return s.checkOwner(ownerKey, false)
}

// inheritedAt is Peers.InheritedAt, and zero without peers.
func (s *Session) inheritedAt(ownerKey string) time.Time {
	if peers := s.service.cfg.Peers; peers != nil {
		return peers.InheritedAt(ownerKey)
	}
	return time.Time{}
}

// whileOwner makes a keyed send allow for a key that has just come from a peer, or that goes to one while the log is read.
func (s *Session) whileOwner(ownerKey string, keyed produce.Keyed) produce.Keyed {
	store := keyed.Send
	keyed.Send = func(missing produce.Batch) ([]produce.Result, error) {
		if err := s.checkStillOwner(ownerKey); err != nil {
			return nil, err
		}
		return store(missing)
	}
	keyed.InheritedAt = s.inheritedAt(ownerKey)
	return keyed
}

// SendClaimed is SendOnce on this replica, whichever peer owns the key. The caller has made sure that no other replica is using it.
func (s *Session) SendClaimed(ctx context.Context, send KeyedSend) (_ []produce.Result, repeated bool, _ error) {
	if err := s.allowSend(ctx, send.Topic); err != nil {
		return nil, false, err
	}
	return s.service.cfg.KeyedSends.Once(ctx, s.keyed(ctx, send))
}

func (s *Session) keyed(ctx context.Context, send KeyedSend) produce.Keyed {
	return produce.Keyed{
		Client: s.client, Topic: send.Topic, Batch: send.Batch, Request: send.Digest,
		Key: s.idempotencyKey(send.Key),
		Send: func(missing produce.Batch) ([]produce.Result, error) {
			// A caller who disconnects will repeat the request, and should then find all of it stored.
			return s.Send(context.WithoutCancel(ctx), send.Topic, missing)
		},
	}
}

func (s *Session) idempotencyKey(key string) produce.IdempotencyKey {
	return produce.IdempotencyKey{User: s.client.User(), Scope: s.caller.IdempotencyScope(), OwnShare: s.caller.Identity != nil, Key: key}
}
