package backend

import (
	"context"

	"iggy-gateway/internal/iggy"
)

// Most servers cap a poll by count alone, and build the whole reply in memory. So the count has to be chosen from a
// guess at the messages' size. A partition's average is no guide where a few large messages lie among many small ones.

// harmlessReply is a size of reply that holds up none of the server's other clients.
const harmlessReply = 32 << 20

// sizeHint is what the last poll of a partition showed.
type sizeHint struct {
	// createdAt is the partition's.
	createdAt uint64
	// next is the offset after the poll's messages, and size their average.
	next uint64
	size int
}

// fitPoll returns how many messages to ask for, and about how large each will be.
func (c *Client) fitPoll(ctx context.Context, f Fetch) (count, size int, err error) {
	if size, err = c.sizeNear(ctx, f); err != nil {
		return 0, 0, err
	}
	count = min(f.Count, max(f.MaxBytes/size, 1))
	p := f.Partition
	if largerElsewhere := p.Size > 2*uint64(size)*p.Messages+harmlessReply; largerElsewhere {
		count, err = c.stopShortOfLarge(ctx, f, count)
	}
	return count, size, err
}

// sizeNear estimates the size of the messages that a poll begins with.
func (c *Client) sizeNear(ctx context.Context, f Fetch) (int, error) {
	p, average := f.Partition, f.Partition.AverageSize()
	if p.Size <= uint64(f.MaxBytes) {
		return average, nil
	}
	where := partitionRef{f.Topic, p.ID}
	hint, known := c.backend.sizeHints.Get(where)
	known = known && hint.createdAt == p.CreatedAt
	switch {
	case known && (f.From == hint.next || f.From+1 == hint.next): // a cursor reads its last message again
		return hint.size, nil
	case known && hint.size > average/2 && hint.size < average*2, p.Size <= harmlessReply, f.Count == 1, !p.HasFrom(f.From + 1):
		return average, nil
	}
	first, found, err := c.peek(ctx, where, iggy.Start{Kind: iggy.AtOffset, Value: f.From})
	if !found {
		return average, err
	}
	return first.size, nil
}

// stopShortOfLarge lowers a count until so many of the poll's last message would make a harmless reply.
func (c *Client) stopShortOfLarge(ctx context.Context, f Fetch, count int) (int, error) {
	from := max(f.From, f.Partition.Oldest())
	if !f.Partition.HasFrom(from) {
		return count, nil
	}
	fitting, most := 1, int(min(uint64(count), f.Partition.End()-from))
	for tried := most; fitting < most; tried = (fitting + most + 1) / 2 {
		last, _, err := c.peek(ctx, partitionRef{f.Topic, f.Partition.ID}, iggy.Start{Kind: iggy.AtOffset, Value: from + uint64(tried) - 1})
		if err != nil {
			return 0, err
		}
		if last.size*tried <= max(harmlessReply/4, 2*f.MaxBytes) {
			fitting = tried
		} else {
			most = tried - 1
		}
	}
	return fitting, nil
}

// learnSize keeps the size of a poll's last messages for the poll that goes on from them.
func (c *Client) learnSize(f Fetch, messages []iggy.Message) {
	if len(messages) == 0 || f.Partition.Size <= uint64(f.MaxBytes) {
		return
	}
	const sampled = 16
	last, bytes := messages[max(len(messages)-sampled, 0):], 0
	for i := range last {
		bytes += last[i].Size()
	}
	hint := sizeHint{createdAt: f.Partition.CreatedAt, next: last[len(last)-1].Offset + 1, size: bytes / len(last)}
	c.backend.sizeHints.Add(partitionRef{f.Topic, f.Partition.ID}, hint)
}
