package api

import (
	"net/http"

	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/queue"
	"iggy-gateway/internal/render"
	"iggy-gateway/internal/service"
	"iggy-gateway/translate"
)

// @ID receiveFromQueue
// @Summary Lease a queue's next messages
// @Description Nobody else gets a message until it is released or its lease runs out. Delivery is at least once. count defaults to 1.
// @Tags queues
// @Param request body translate.QueueReceiveRequest false "The request"
// @Success 200 {object} translate.QueueDelivery
// @Failure 409 {object} translate.Problem "wrong_replica: another gateway is working the queue"
// @Failure 501 {object} translate.Problem "Servers before 0.8.0 have no queues"
// @Router /streams/{stream}/topics/{topic}/queues/{queue}/receive [post]
func (a *API) receiveFromQueue(c *call, q service.QueueWorker) error {
	request, err := decode[translate.QueueReceiveRequest](c)
	if err != nil {
		return err
	}
	into, delivery, info, err := c.receiveLeases(q, request)
	if err != nil {
		return err
	}
	if !finish(c, into, translate.CloseQueueDelivery, info) {
		delivery.Abandon()
	}
	return nil
}

// receiveLeases returns a sink that has the leased messages, and the other fields of the reply.
func (c *call) receiveLeases(q service.QueueWorker, request *translate.QueueReceiveRequest) (*render.Sink, queue.Delivery, translate.QueueDeliveryInfo, error) {
	const trailer = 32
	read, into, err := c.prepareRead(&request.ReadOptions, translate.DefaultQueueCount, trailer+perVoidAck*len(request.Ack))
	if err != nil {
		return nil, queue.Delivery{}, translate.QueueDeliveryInfo{}, err
	}
	acked, delivery, err := q.Receive(c.ctx, service.QueueReceive{
		Count: read.Count, Wait: read.Wait, Lease: request.Lease.Value(), Worker: request.Worker, Acks: request.Ack, Into: leaseSink{into},
	})
	return into, delivery, translate.NewQueueDeliveryInfo(delivery, acked), err
}

// A leaseSink writes each message with the fields of its lease.
type leaseSink struct{ *render.Sink }

// AddLeased implements queue.Sink.
func (s leaseSink) AddLeased(partition uint32, m feed.Message, lease *queue.Leased) (bool, error) {
	s.Withheld, s.After = len("}"), translate.AppendLease(s.After[:0], lease)
	return s.Add(partition, m)
}

// @ID ackInQueue
// @Summary Finish messages
// @Description Answers once Iggy has stored it. An ack that is late or repeated finishes its message all the same.
// @Tags queues
// @Param request body translate.QueueAckRequest true "The request"
// @Success 200 {object} translate.Settled
// @Failure 409 {object} translate.Problem "lease_lost, with results: a seek or a purge has voided some receipts. Or wrong_replica"
// @Failure 501 {object} translate.Problem "Servers before 0.8.0 have no queues"
// @Router /streams/{stream}/topics/{topic}/queues/{queue}/ack [post]
func (a *API) ackInQueue(c *call, q service.QueueAcker) error {
	request, err := decode[translate.QueueAckRequest](c)
	if err != nil {
		return err
	}
	return c.settled(q.Ack(c.ctx, request.Receipts))
}

// @ID releaseInQueue
// @Summary Give messages back, to be tried again
// @Description It uses up an attempt. A message that has none left is dead-lettered.
// @Tags queues
// @Param request body translate.QueueReleaseRequest true "The request"
// @Success 200 {object} translate.Settled
// @Failure 409 {object} translate.Problem "lease_lost, with results: the other receipts took effect. Or wrong_replica"
// @Failure 501 {object} translate.Problem "Servers before 0.8.0 have no queues"
// @Router /streams/{stream}/topics/{topic}/queues/{queue}/release [post]
func (a *API) releaseInQueue(c *call, q service.QueueWorker) error {
	request, err := decode[translate.QueueReleaseRequest](c)
	if err != nil {
		return err
	}
	return c.settled(q.Fail(c.ctx, request.Receipts, queue.Failure{Error: request.Error, Delay: request.Delay.Value()}))
}

// @ID rejectInQueue
// @Summary Dead-letter messages at once
// @Tags queues
// @Param request body translate.QueueRejectRequest true "The request"
// @Success 200 {object} translate.Settled
// @Failure 409 {object} translate.Problem "lease_lost, with results: the other receipts took effect. Or wrong_replica"
// @Failure 501 {object} translate.Problem "Servers before 0.8.0 have no queues"
// @Router /streams/{stream}/topics/{topic}/queues/{queue}/reject [post]
func (a *API) rejectInQueue(c *call, q service.QueueWorker) error {
	request, err := decode[translate.QueueRejectRequest](c)
	if err != nil {
		return err
	}
	return c.settled(q.Fail(c.ctx, request.Receipts, queue.Failure{Error: request.Error, Reject: true}))
}

// @ID extendInQueue
// @Summary Keep messages for longer
// @Description Answers once Iggy has stored it.
// @Tags queues
// @Param request body translate.QueueExtendRequest true "The request"
// @Success 200 {object} translate.Lease
// @Failure 409 {object} translate.Problem "lease_lost, with results: the other receipts took effect. Or wrong_replica"
// @Failure 501 {object} translate.Problem "Servers before 0.8.0 have no queues"
// @Router /streams/{stream}/topics/{topic}/queues/{queue}/extend [post]
func (a *API) extendInQueue(c *call, q service.QueueWorker) error {
	request, err := decode[translate.QueueExtendRequest](c)
	if err != nil {
		return err
	}
	settled, err := q.Extend(c.ctx, request.Receipts, request.Lease.Value())
	if err != nil || settled.Lost() > 0 {
		return c.settled(settled, err)
	}
	return reply(c, http.StatusOK, translate.Lease{LeaseExpiresAt: settled.Expires})
}

// settled answers 200 if every receipt took effect, and otherwise says which did.
func (c *call) settled(s service.Settlement, err error) error {
	if err != nil {
		return err
	}
	if s.Lost() == 0 {
		return reply(c, http.StatusOK, translate.Settled{Count: int32(len(s.Receipts))})
	}
	problem := c.problem(errLeasesLost(s))
	problem.Results = translate.NewReceiptResults(s.Receipts, s.Outcomes)
	c.SendProblem(problem)
	return nil
}

func errLeasesLost(s service.Settlement) error {
	return iggy.Errorf(iggy.LeaseLost,
		"%d of %d receipts had no effect: the lease had ended, or the queue was moved or purged. results says which.",
		s.Lost(), len(s.Receipts))
}
