package api

import (
	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/consume"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/translate"
)

// @ID pollMessages
// @Summary Read on from a consumer's stored offset
// @Description A consumer needs no creating. All users share its offsets.
// @Tags consumers
// @Param request body translate.PollRequest false "The request"
// @Success 200 {object} translate.PolledMessages
// @Failure 409 {object} translate.Problem "The topic has no partitions"
// @Router /streams/{stream}/topics/{topic}/consumers/{consumer}/poll [post]
func (a *API) poll(c *call) error {
	request, err := decode[translate.PollRequest](c)
	if err != nil {
		return err
	}
	read, err := request.Resolve(&a.Limits)
	if err != nil {
		return err
	}
	into, err := c.newSink(read, polledTrailer)
	if err != nil {
		return err
	}
	polled, err := a.Consumer.Poll(c.ctx, c.client, c.topic(), consume.ConsumerPoll{
		Consumer: c.subject, Partition: request.PartitionID, Commit: request.AutoCommit, Read: into.read(read),
	})
	if err != nil {
		return err
	}
	finish(into, translate.ClosePolled, translate.NewPolledInfo(&polled))
	return nil
}

// @ID listConsumerOffsets
// @Summary List a consumer's offsets and lag
// @Tags consumers
// @Success 200 {array} translate.ConsumerOffsetInfo
// @Router /streams/{stream}/topics/{topic}/consumers/{consumer}/offsets [get]
func (a *API) listConsumerOffsets(c *call) error {
	topic, err := c.client.Topic(c.ctx, c.topic())
	if err != nil {
		return err
	}
	if topic, err = c.client.WithTrueEnds(c.ctx, c.topic(), topic); err != nil {
		return err
	}
	offsets := make([]iggy.ConsumerOffset, len(topic.Partitions))
	for i, p := range topic.Partitions {
		offsets[i].Partition = p
		if offsets[i].Progress, err = c.client.Progress(c.ctx, c.topic(), c.subject, &p); err != nil {
			return err
		}
	}
	return ok(c, translate.NewOffsets)(offsets, nil)
}

// @ID getConsumerOffset
// @Summary Get a consumer's offset in a partition
// @Tags consumers
// @Success 200 {object} translate.ConsumerOffsetInfo
// @Router /streams/{stream}/topics/{topic}/consumers/{consumer}/offsets/{partition} [get]
func (a *API) getConsumerOffset(c *call) error {
	_, p, err := c.client.View(c.ctx, c.topic(), c.number)
	if err != nil {
		return err
	}
	progress, err := c.client.Progress(c.ctx, c.topic(), c.subject, p)
	return ok(c, translate.NewOffset)(&iggy.ConsumerOffset{Partition: *p, Progress: progress}, err)
}

// @ID storeConsumerOffset
// @Summary Store a consumer's offset
// @Tags consumers
// @Param request body translate.StoreOffsetRequest true "The request"
// @Success 200 {object} translate.ConsumerOffsetInfo
// @Router /streams/{stream}/topics/{topic}/consumers/{consumer}/offsets/{partition} [put]
func (a *API) storeConsumerOffset(c *call) error {
	request, err := decode[translate.StoreOffsetRequest](c)
	if err != nil {
		return err
	}
	progress, store, err := request.Progress()
	if err != nil {
		return err
	}
	if !store {
		return a.getConsumerOffset(c)
	}
	return ok(c, translate.NewOffset)(setConsumerOffset(c, progress))
}

// @ID deleteConsumerOffset
// @Summary Forget a consumer's offset, to start over
// @Tags consumers
// @Success 204 "Done"
// @Failure 501 {object} translate.Problem "Dialect 0.0 cannot"
// @Router /streams/{stream}/topics/{topic}/consumers/{consumer}/offsets/{partition} [delete]
func (a *API) deleteConsumerOffset(c *call) error {
	_, err := setConsumerOffset(c, iggy.Progress{})
	return c.done(err)
}

func setConsumerOffset(c *call, progress iggy.Progress) (*iggy.ConsumerOffset, error) {
	_, p, err := c.client.View(c.ctx, c.topic(), c.number)
	if err != nil {
		return nil, err
	}
	err = c.client.SetProgress(c.ctx, c.topic(), c.subject, p, backend.Checkpoint{Progress: progress})
	return &iggy.ConsumerOffset{Partition: *p, Progress: progress}, err
}
