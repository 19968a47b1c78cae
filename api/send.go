package api

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/produce"
	"iggy-gateway/internal/telemetry"
	"iggy-gateway/middleware"
	"iggy-gateway/translate"
)

const (
	idempotencyHeader = "Idempotency-Key"
	replayedHeader    = "Idempotency-Replayed"
)

// @ID sendMessages
// @Summary Send a batch of messages
// @Description The batch is validated whole before any of it is sent. A failure after that has results.
// @Tags messages
// @Param request body translate.SendRequest true "The request"
// @Param Idempotency-Key header string false "A repeat with the same key gets the first reply and writes nothing"
// @Success 201 {object} translate.SendResults "Iggy has accepted every message"
// @Failure 409 {object} translate.Problem "The topic has no partitions"
// @Failure 501 {object} translate.Problem "A 0.8 server that deduplicates cannot be given ids"
// @Router /streams/{stream}/topics/{topic}/messages [post]
func (a *API) sendMessages(c *call) error {
	err := a.send(c, a.Limits.MessageBytes(), a.parseBatch)
	if iggy.CodeOf(err) == iggy.BodyTooLarge { // name the limit that a batch has
		return middleware.ErrBodyTooLarge(a.Limits.BodyBytes)
	}
	return err
}

func (a *API) parseBatch(body []byte) (produce.Batch, error) {
	batch, err := translate.DecodeSend(body, &a.Limits)
	if err == nil && !a.Limits.Admits(len(body), batch.Messages...) {
		batch.Free()
		return produce.Batch{}, middleware.ErrBodyTooLarge(a.Limits.BodyBytes)
	}
	return batch, err
}

// @ID sendRawMessage
// @Summary Send the body as one message
// @Description For webhooks, files and binary-mode CloudEvents. The message keeps content-type and every ce-* header.
// @Tags messages
// @Accept octet-stream
// @Param body body string true "The payload, in any content type"
// @Param key query string false "Picks the partition"
// @Param partition_id query int false "The partition, instead of a key" format(int64) minimum(0)
// @Param keep_headers query string false "More request headers to keep, separated by commas"
// @Param Idempotency-Key header string false "A repeat with the same key gets the first reply and writes nothing"
// @Success 201 {object} translate.SendResults "Iggy has accepted the message"
// @Failure 409 {object} translate.Problem "The topic has no partitions"
// @Router /streams/{stream}/topics/{topic}/messages/raw [post]
func (a *API) sendRaw(c *call) error {
	return a.send(c, a.Limits.BodyBytes, func(body []byte) (produce.Batch, error) {
		return translate.RawMessage(body, c.r.Header, &c.query)
	})
}

func (a *API) send(c *call, limit int, parse func(body []byte) (produce.Batch, error)) error {
	body, err := c.readBody(limit)
	if err != nil {
		return err
	}
	if keys := c.r.Header[idempotencyHeader]; len(keys) > 0 {
		return a.sendOnce(c, keys[0], body, parse)
	}
	batch, err := parse(body)
	if err != nil {
		return err
	}
	defer batch.Free()
	out := buffer.Get(resultSize * (1 + len(batch.Messages)))
	defer out.Free()
	answer, _ := a.store(c.ctx, c, batch, out.B)
	_ = c.Send(answer.Status, answer.ContentType, answer.Body) // the caller has left
	return nil
}

// resultSize is about the size of one message's result in a reply.
const resultSize = 100

// store sends a batch and appends the reply to dst. It reports whether anything may have been written.
func (a *API) store(ctx context.Context, c *call, batch produce.Batch, dst []byte) (produce.Reply, bool) {
	a.addTraceparent(c, batch.Messages)
	results, err := a.Producer.Send(ctx, c.client, c.topic(), batch)
	if err == nil {
		return produce.Reply{
			Status: http.StatusCreated, ContentType: middleware.JSONMediaType, Body: translate.AppendSendResults(dst, batch.Messages, results),
		}, true
	}
	problem := c.Problem(err)
	problem.Results = translate.NewSendResults(batch.Messages, results)
	return produce.Reply{
		Status: int(problem.Status), ContentType: translate.ProblemMediaType, Body: translate.AppendJSON(dst, problem),
	}, results != nil && iggy.InDoubt(err)
}

// addTraceparent lets the trace that a request came with travel on in its messages.
func (a *API) addTraceparent(c *call, messages []iggy.Message) {
	if !a.Traceparents || len(c.r.Header["Traceparent"]) == 0 {
		return
	}
	field := iggy.StringField(telemetry.Traceparent, telemetry.TraceparentOf(c.ctx))
	for i := range messages {
		m := &messages[i]
		if _, own := iggy.FindField(m.Headers, field.Key); !own && len(m.RawHeaders) == 0 && len(field.Value) > 0 {
			m.Headers = append(m.Headers, field)
		}
	}
}

// sendOnce is send for a request with an Idempotency-Key.
func (a *API) sendOnce(c *call, key string, body []byte, parse func([]byte) (produce.Batch, error)) error {
	if key == "" || len(key) > iggy.MaxName {
		return iggy.Invalid(iggy.InvalidParameter, idempotencyHeader, "must be 1 to %d bytes long", iggy.MaxName)
	}
	if c.mayForward() {
		if served, err := c.forward(fmt.Sprint("key ", c.client.UserID(), " ", key), body, false); served || err != nil {
			return err
		}
	}
	batch, err := parse(body)
	if err != nil {
		return err
	}
	defer batch.Free()
	layout, err := c.client.RecentLayout(c.ctx, c.topic())
	if err != nil {
		return err
	}
	scope := produce.IdempotencyKey{User: c.client.User(), Topic: layout.Topic, Key: key}
	if layout.Topic == (iggy.TopicKey{}) {
		scope.Spelling = c.topic()
	}

	var answer produce.Reply
	earlier, err := a.Replies.Once(c.ctx, scope, digestOf(c.Route, batch, body), func() *produce.Reply {
		// A caller who disconnects will repeat the request, and should then find all of it stored.
		var written bool
		if answer, written = a.store(context.WithoutCancel(c.ctx), c, batch, nil); written {
			return &answer
		}
		return nil
	})
	if err != nil {
		return err
	}
	if earlier != nil {
		answer = *earlier
		c.Header().Set(replayedHeader, "true")
	}
	_ = c.Send(answer.Status, answer.ContentType, answer.Body) // the caller has left
	return nil
}

// digestOf tells apart two sends that would store different things. A raw send takes its target and its headers from outside the body.
func digestOf(route string, batch produce.Batch, body []byte) [sha256.Size]byte {
	digest := sha256.New()
	_, _ = fmt.Fprintf(digest, "%q %#v %#v\n", route, batch.Targets[0], batch.Messages[0].Headers) // a hash takes every write
	_, _ = digest.Write(body)
	return [sha256.Size]byte(digest.Sum(nil))
}
