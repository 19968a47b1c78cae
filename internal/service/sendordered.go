package service

import (
	"context"
	"crypto/sha256"
	"slices"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/produce"
)

// OrderedSends are one caller's sends to a topic, which have to be stored in this order.
type OrderedSends struct {
	Topic iggy.TopicRef
	// Seed picks the one partition of all the messages that name none.
	Seed  uint32
	Sends []OrderedSend
}

// An OrderedSend is a KeyedSend whose Key may be empty.
type OrderedSend struct {
	Batch  produce.Batch
	Key    string
	Digest [sha256.Size]byte
}

// SendInOrder is Send or SendOnce for each of several sends, which share their commands.
// No partition gets a message after one that has failed. With an error, none of the sends was tried.
func (s *Session) SendInOrder(ctx context.Context, ordered OrderedSends) ([]produce.Sent, error) {
	if err := s.allowSend(ctx, ordered.Topic); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(ordered.Sends, func(send OrderedSend) bool { return send.Key != "" }) {
		return s.sendOnceInOrder(ctx, ordered)
	}
	batches := make([]produce.Batch, len(ordered.Sends))
	for i, send := range ordered.Sends {
		batches[i] = send.Batch
	}
	return s.storeInOrder(ctx, ordered.Topic, ordered.Seed, batches), nil
}

func (s *Session) sendOnceInOrder(ctx context.Context, ordered OrderedSends) ([]produce.Sent, error) {
	ownerKey, err := s.checkOwnerOfKeys(ctx, ordered.Topic)
	if err != nil {
		return nil, err
	}
	common := produce.Keyed{Client: s.client, Topic: ordered.Topic, Key: s.idempotencyKey(""), InheritedAt: s.inheritedAt(ownerKey)}
	sends := make([]produce.Keyed, len(ordered.Sends))
	for i, send := range ordered.Sends {
		sends[i] = common
		sends[i].Batch, sends[i].Key.Key, sends[i].Request = send.Batch, send.Key, send.Digest
	}
	return s.service.cfg.KeyedSends.OnceInOrder(ctx, sends, func(missing []produce.Batch) []produce.Sent {
		if s.checkStillOwner(ownerKey) != nil { // the keys have gone to a peer while the log was read
			moved := iggy.Errorf(iggy.BackendUnavailable, "Another replica has just taken these sends over. Nothing was written; retry.")
			return produce.SkipRest([]produce.Sent{{Err: moved}}, len(missing))
		}
		return s.storeInOrder(context.WithoutCancel(ctx), ordered.Topic, ordered.Seed, missing)
	}), nil
}

// storeInOrder checks batches, and stores those before the first that is refused.
func (s *Session) storeInOrder(ctx context.Context, ref iggy.TopicRef, seed uint32, batches []produce.Batch) []produce.Sent {
	fixed, refusal := produce.FixedTarget(ctx, s.client, ref, seed)
	accepted := 0
	for refusal == nil && accepted < len(batches) {
		if refusal = s.prepareInOrder(ctx, ref, batches[accepted], fixed); refusal == nil {
			accepted++
		}
	}
	sent := s.service.cfg.Producer.SendInOrder(ctx, s.client, ref, batches[:accepted])
	if refusal != nil && !produce.AnyFailed(sent) {
		sent = append(sent, produce.Sent{Err: refusal})
	}
	return produce.SkipRest(sent, len(batches))
}

// prepareInOrder checks and stamps a batch, and gives the fixed target to its messages that have none.
func (s *Session) prepareInOrder(ctx context.Context, ref iggy.TopicRef, batch produce.Batch, fixed iggy.Partitioning) error {
	if err := s.checkSend(ctx, ref, batch); err != nil {
		return err
	}
	for i := range batch.Targets {
		if batch.Targets[i].Kind == 0 {
			batch.Targets[i] = fixed
		}
	}
	return s.stamp(ref, batch)
}
