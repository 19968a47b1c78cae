package queue

import (
	"context"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
)

// This file keeps queues in step with what is done to their topics and streams.

// DeleteTopic deletes a topic, and the journals of those of its queues that the caller may delete.
// One that stays belongs to no later topic, and is replaced when its name is needed.
func (s *Service) DeleteTopic(ctx context.Context, c *backend.Client, ref iggy.TopicRef) (backend.Leftovers, error) {
	var queues []*Queue
	if c.CheckQueues(ctx) == nil {
		queues, _ = s.ofTopic(ctx, c, ref)
	}
	leftovers, err := c.RetireTopic(ctx, ref)
	if err != nil {
		return false, err
	}
	for _, q := range queues {
		more, _ := q.deleteCompanions(context.WithoutCancel(ctx))
		leftovers = leftovers || more
	}
	return leftovers, nil
}

// PurgeStream purges a stream and keeps its queues, whose settings are messages too.
func (s *Service) PurgeStream(ctx context.Context, c *backend.Client, stream iggy.Identifier) error {
	if c.CheckQueues(ctx) != nil {
		return c.PurgeStream(ctx, stream)
	}
	queues, err := s.inStream(ctx, c, stream, func(*iggy.Topic) bool { return true })
	if err != nil && iggy.CodeOf(err) != iggy.Forbidden { // the purge says which right it lacks
		return err
	}
	ctx = context.WithoutCancel(ctx)
	err = c.PurgeStream(ctx, stream)
	if err != nil && !iggy.InDoubt(err) {
		return err
	}
	for _, q := range queues {
		// Gateways know settings by their partition's end, so no earlier end may come round again.
		copies := q.state.Topic.Partitions[settingsPartition].End() + 1
		if failure := storeSettings(ctx, c, q.state.Ref, q.Settings, copies); failure != nil {
			err = iggy.Errorf(iggy.OutcomeUnknown,
				"The stream is purged, but the settings of queue %q may have gone with it. Create the queue again if they have.", q.Name).Because(failure)
		}
	}
	return err
}
