package api

import (
	"bytes"
	"context"
	"errors"
	"time"

	"iggy-gateway/api/socket"
	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/contain"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/queue"
	"iggy-gateway/internal/service"
	"iggy-gateway/translate"
)

// @ID openQueueSocket
// @Summary Work a queue over a WebSocket
// @Description Frames are JSON. {"ref": 1, "receive": {"count": 10}} is answered with that ref, and a result or a problem. So are ack, release, reject and extend.
// @Description Each has the body and the reply of its route. Without an Authorization header, first send {"token": …}.
// @Description It needs a WebSocket library, and cannot be called from a generated client.
// @Tags queues
// @Success 101 "The socket is open"
// @Failure 426 {object} translate.Problem "The request is not a WebSocket handshake"
// @Failure 501 {object} translate.Problem "Servers before 0.8.0 have no queues"
// @Router /streams/{stream}/topics/{topic}/queues/{queue}/socket [get]
func (a *API) openQueueSocket(s *socketCall) error {
	_, err := s.session.WorkQueue(s.ctx, s.queueRef())
	if elsewhere, is := errors.AsType[*service.NotOwnerError](err); is {
		var passed bool
		if passed, err = s.passToOwner(elsewhere.Key); passed {
			return err
		}
	}
	if err != nil {
		return err
	}
	return s.run(socketWorker{s, make(chan *incoming)}, nil)
}

// A socketWorker is the frameHandler of a queue's socket. Its frames run side by side, and so share lookups and writes as requests do.
type socketWorker struct {
	*socketCall
	// toIdle hands a frame to a goroutine that has finished its last one.
	toIdle chan *incoming
}

// requestOverhead is about what a running frame takes besides its text: a goroutine, and a reply too small to be reserved.
const requestOverhead = 2 * buffer.Unmetered

func (w socketWorker) limit() int { return w.api.smallBodyLimit() }

func (w socketWorker) handle(frame *incoming, fault error) {
	if fault == nil {
		fault = w.connection.Count()
	}
	if fault == nil {
		fault = w.inFlight.reserve(w.ctx, &frame.slot, frame.size(), requestOverhead)
	}
	if fault != nil {
		w.answer(&frame.Frame, w.refusal(fault))
		w.finish(frame)
		return
	}
	select {
	case w.toIdle <- frame:
	default:
		go w.runFrom(frame)
	}
}

// runFrom runs a frame, and then any that come soon after. A new goroutine for each would spend a sixth of its time on growing its stack.
func (w socketWorker) runFrom(frame *incoming) {
	const longestIdle = 50 * time.Millisecond
	idle := time.NewTimer(longestIdle)
	for {
		w.runFrame(frame)
		idle.Reset(longestIdle)
		select {
		case frame = <-w.toIdle:
		case <-idle.C:
			return
		}
	}
}

func (w socketWorker) runFrame(frame *incoming) {
	defer w.finish(frame)
	err := contain.Do(func() error { return w.carryOut(frame) })
	if _, moved := errors.AsType[*service.NotOwnerError](err); moved {
		err = service.ErrQueueMoved
		w.connection.End(err)
	}
	if err != nil {
		w.answer(&frame.Frame, w.refusal(err))
	}
}

// carryOut answers a frame, unless it returns an error.
func (w socketWorker) carryOut(frame *incoming) error {
	c, err := w.openRequest(w.ctx)
	if err != nil {
		return err
	}
	defer c.close()
	switch frame.Verb {
	case translate.VerbReceive:
		return w.receive(c, frame)
	case translate.VerbAck:
		return settle(w, c, frame, (*service.Session).AckInQueue, func(q service.QueueAcker, request *translate.QueueAckRequest) (service.Settlement, error) {
			return q.Ack(c.ctx, request.Receipts)
		})
	case translate.VerbRelease:
		return settle(w, c, frame, (*service.Session).WorkQueue, func(q service.QueueWorker, request *translate.QueueReleaseRequest) (service.Settlement, error) {
			return q.Fail(c.ctx, request.Receipts, queue.Failure{Error: request.Error, Delay: request.Delay.Value()})
		})
	case translate.VerbReject:
		return settle(w, c, frame, (*service.Session).WorkQueue, func(q service.QueueWorker, request *translate.QueueRejectRequest) (service.Settlement, error) {
			return q.Fail(c.ctx, request.Receipts, queue.Failure{Error: request.Error, Reject: true})
		})
	default:
		return settle(w, c, frame, (*service.Session).WorkQueue, func(q service.QueueWorker, request *translate.QueueExtendRequest) (service.Settlement, error) {
			return q.Extend(c.ctx, request.Receipts, request.Lease.Value())
		})
	}
}

func (w socketWorker) receive(c *call, frame *incoming) error {
	request, err := translate.Decode[translate.QueueReceiveRequest](frame.Body, "", &w.api.Limits)
	if err != nil {
		return err
	}
	// A stream stands for little memory, so a frame with very many acks keeps its slot.
	if wait := request.Wait.Value(); wait != nil && *wait > 0 && len(frame.text.B) <= buffer.Unmetered {
		if err := c.session.StayOpen(); err != nil {
			return err
		}
		if err := w.inFlight.park(&frame.slot); err != nil {
			return err
		}
		frame.dropText()
	}
	q, err := c.session.WorkQueue(c.ctx, c.queueRef())
	if err != nil {
		return err
	}
	into, delivery, info, err := c.receiveLeases(q, request)
	if err != nil {
		return err
	}
	w.record(frame.Verb, &translate.Answer{}, 1)
	closeMessages(into, translate.CloseQueueDelivery, info)
	left := errors.Is(context.Cause(w.connection.Ended()), socket.ErrGone)
	err = into.Flush(func(result []byte) error {
		if left { // its messages go to other workers, so this one must not see them
			return socket.ErrGone
		}
		return w.conn.Write(translate.AppendResultHead(nil, frame.Ref), bytes.TrimSpace(result), []byte("}"))
	})
	if err != nil {
		delivery.Abandon()
	}
	return nil
}

// settle carries out a frame that has receipts.
func settle[Worker, Request any](w socketWorker, c *call, frame *incoming,
	find func(*service.Session, context.Context, iggy.QueueRef) (Worker, error), apply func(Worker, *Request) (service.Settlement, error),
) error {
	request, err := translate.Decode[Request](frame.Body, "", &w.api.Limits)
	if err != nil {
		return err
	}
	q, err := find(c.session, c.ctx, c.queueRef())
	if err != nil {
		return err
	}
	settled, err := apply(q, request)
	if err != nil {
		return err
	}
	var answer translate.Answer
	switch {
	case settled.Lost() > 0:
		answer = w.refusal(errLeasesLost(settled))
		answer.Problem.Results = translate.NewReceiptResults(settled.Receipts, settled.Outcomes)
	case frame.Verb == translate.VerbExtend:
		answer.Result = translate.AppendJSON(nil, translate.Lease{LeaseExpiresAt: settled.Expires})
	default:
		answer.Result = translate.AppendJSON(nil, translate.Settled{Count: int32(len(settled.Receipts))})
	}
	w.answer(&frame.Frame, answer)
	return nil
}
