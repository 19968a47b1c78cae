package backend

import (
	"context"
	"slices"
	"strconv"

	"iggy-gateway/internal/backend/conn"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// This file has the topics in which the gateway keeps state of its own. They are as durable as each server can make them.

// CheckQueues fails on a server that cannot hold a queue's state.
func (c *Client) CheckQueues(ctx context.Context) error {
	srv, err := c.server(ctx)
	if err != nil {
		return err
	}
	if durable := srv.Has(conn.HasOptionList | conn.SavesOnFlush); !durable || srv.Has(conn.CorruptsOnRestart) {
		return iggy.Errorf(iggy.NotSupported, "This Iggy server cannot keep a queue's state through a restart. Use a consumer group, or Iggy 0.8.0 or later.")
	}
	return nil
}

// A Companion describes such a topic.
type Companion struct {
	Name       string
	Partitions uint32
	// Trimmed lets the server drop its oldest messages, except for the newest 64 MiB and those after a stored offset.
	Trimmed bool
}

// CreateCompanion creates a topic whose messages do not expire, whatever the server's default is.
func (c *Client) CreateCompanion(ctx context.Context, stream iggy.Identifier, topic Companion) error {
	srv, err := c.server(ctx)
	if err != nil {
		return err
	}
	settings := iggy.TopicSettings{Name: topic.Name, Expiry: iggy.Unlimited, MaxSize: iggy.Unlimited, Durable: new(srv.Has(conn.HasOptionList))}
	if topic.Trimmed && slices.Contains(srv.ListedOptions(), iggy.OptionSegmentSize) {
		const smallestSegment, kept = 1 << 20, 64 << 20
		settings.Options = map[string]string{iggy.OptionSegmentSize: strconv.Itoa(smallestSegment)}
		settings.MaxSize = kept * uint64(topic.Partitions)
	}
	_, err = c.CreateTopic(ctx, stream, 0, topic.Partitions, settings)
	return err
}

// SendDurably is Send for a companion. It returns once the messages are on disk.
func (c *Client) SendDurably(ctx context.Context, ref iggy.TopicRef, partition uint32, messages []iggy.Message) (iggy.Placement, error) {
	srv, err := c.server(ctx)
	if err != nil {
		return iggy.Placement{}, NotWritten(err)
	}
	run := c.ServerRun()
	placed, err := c.send(ctx, &wire.Send{Topic: ref, Partitioning: iggy.Partitioning{Kind: iggy.ByPartition, Partition: partition}, Messages: messages}, true)
	if err != nil || !srv.Has(conn.SavesOnFlush) {
		return placed, err
	}
	err = c.do(ctx, onPlace(&wire.Flush{Topic: ref, Partition: partition, Fsync: true}, partitionRef{ref, partition}.place()))
	if restarted := c.ServerRun() != run; err != nil || restarted {
		return placed, iggy.Errorf(iggy.OutcomeUnknown, "Iggy took the write, but failed before it was known to be on disk. Repeat the request.").Because(err)
	}
	return placed, nil
}
