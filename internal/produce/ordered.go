package produce

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
)

// Sent is what became of one of several sends that have to be stored in order.
type Sent struct {
	// Results and Err are as those of Producer.Send.
	Results []Result
	Err     error
	// Repeated is true if the Results are all those of earlier sends with the same key.
	Repeated bool
}

// AnyFailed reports whether one of some sends has an error.
func AnyFailed(sent []Sent) bool {
	return slices.ContainsFunc(sent, func(s Sent) bool { return s.Err != nil })
}

var errEarlierSendFailed = iggy.Errorf(iggy.EarlierSendFailed, "An earlier send has failed, so this one was not stored.")

// SkipRest extends the outcomes of the sends up to a failed one to those of count sends. The added ones were not tried.
func SkipRest(sent []Sent, count int) []Sent {
	for len(sent) < count {
		sent = append(sent, Sent{Err: errEarlierSendFailed})
	}
	return sent
}

// SendInOrder stores several batches with as few commands as one would take, and returns a Sent for each.
// Each partition gets its messages in the order of the batches, and none after one that has failed.
func (p *Producer) SendInOrder(ctx context.Context, c *backend.Client, topic iggy.TopicRef, batches []Batch) []Sent {
	if len(batches) == 0 {
		return nil
	}
	results, err := p.Send(ctx, c, topic, concatenate(batches))
	switch {
	case len(batches) == 1:
		return []Sent{{Results: results, Err: err}}
	case results != nil:
		return splitResults(batches, results, err)
	case iggy.Transient(err):
		return SkipRest([]Sent{{Err: err}}, len(batches))
	}
	// One of the batches was refused, so nothing was sent. Halving finds it, and stores those before it.
	half := len(batches) / 2
	sent := p.SendInOrder(ctx, c, topic, batches[:half])
	if AnyFailed(sent) {
		return SkipRest(sent, len(batches))
	}
	return append(sent, p.SendInOrder(ctx, c, topic, batches[half:])...)
}

func concatenate(batches []Batch) Batch {
	if len(batches) == 1 {
		return batches[0]
	}
	count := 0
	for _, batch := range batches {
		count += len(batch.Messages)
	}
	all := Batch{Messages: make([]iggy.Message, 0, count), Targets: make([]iggy.Partitioning, 0, count)}
	for _, batch := range batches {
		all.Messages = append(all.Messages, batch.Messages...)
		all.Targets = append(all.Targets, batch.Targets...)
	}
	return all
}

// splitResults gives each batch its part of the results, and an error that is true of that part.
func splitResults(batches []Batch, results []Result, err error) []Sent {
	if partial, is := errors.AsType[*iggy.Error](err); is && partial.Code == iggy.PartiallyStored {
		err = partial.Cause
	}
	sent := make([]Sent, len(batches))
	failedBefore := false
	for i, batch := range batches {
		own := results[:len(batch.Messages):len(batch.Messages)]
		results = results[len(own):]
		someWritten := slices.ContainsFunc(own, func(r Result) bool { return r.Outcome != NotStored })
		switch {
		case allStored(own):
			sent[i] = Sent{Results: own}
		case someWritten:
			sent[i] = Sent{Results: own, Err: summarize(own, err)}
		case failedBefore:
			sent[i] = Sent{Err: errEarlierSendFailed}
		default:
			sent[i] = Sent{Results: own, Err: backend.NotWritten(err)}
		}
		failedBefore = failedBefore || sent[i].Err != nil
	}
	return sent
}

// FixedTarget returns a partition of a topic. It is the same for the same seed, until the number of partitions changes.
func FixedTarget(ctx context.Context, c *backend.Client, topic iggy.TopicRef, seed uint32) (iggy.Partitioning, error) {
	layout, err := c.Sender().RecentLayout(ctx, topic)
	if err != nil {
		return iggy.Partitioning{}, backend.NotWritten(err)
	}
	if !layout.Known || layout.Count == 0 {
		return iggy.Partitioning{Kind: iggy.ByKey, Key: strconv.FormatUint(uint64(seed), 10)}, nil
	}
	return iggy.Partitioning{Kind: iggy.ByPartition, Partition: layout.First + seed%layout.Count}, nil
}
