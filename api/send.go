package api

import (
	"crypto/sha256"
	"net/http"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/pack"
	"iggy-gateway/internal/produce"
	"iggy-gateway/internal/service"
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
// @Param Idempotency-Key header string false "A repeat with the same key stores only what the first request did not"
// @Success 201 {object} translate.SendResults "Iggy has accepted every message"
// @Failure 409 {object} translate.Problem "The topic has no partitions"
// @Failure 501 {object} translate.Problem "A 0.8 server that deduplicates cannot be given ids"
// @Router /streams/{stream}/topics/{topic}/messages [post]
func (a *API) sendMessages(c *call) error {
	err := a.send(c, a.Limits.MessageBytes(), c.parseBatch, digestOfJSON)
	if iggy.CodeOf(err) == iggy.BodyTooLarge { // name the limit that a batch has
		return errBodyTooLarge(a.Limits.BodyBytes)
	}
	return err
}

func (c *call) parseBatch(body []byte) (produce.Batch, error) {
	return c.api.decodeBatch(body, c.r.Header.Get("Content-Type"))
}

func (a *API) decodeBatch(body []byte, contentType string) (produce.Batch, error) {
	limits := &a.Limits
	batch, err := translate.DecodeSend(body, contentType, limits)
	if err == nil && !limits.Admits(len(body), batch.Messages...) {
		batch.Free()
		return produce.Batch{}, errBodyTooLarge(limits.BodyBytes)
	}
	return batch, err
}

// @ID sendRawMessage
// @Summary Send the body as one message
// @Description For webhooks, files and binary-mode CloudEvents. The message keeps content-type and every ce-* header.
// @Description Query parameters of the sender's own are kept in the header http-query.
// @Tags messages
// @Accept octet-stream
// @Param body body string true "The payload, in any content type"
// @Param key query string false "Picks the partition"
// @Param partition_id query int false "The partition, instead of a key" format(int64) minimum(0)
// @Param keep_headers query string false "More request headers to keep, separated by commas"
// @Param Idempotency-Key header string false "A repeat with the same key stores only what the first request did not"
// @Success 201 {object} translate.SendResults "Iggy has accepted the message"
// @Failure 409 {object} translate.Problem "The topic has no partitions"
// @Router /streams/{stream}/topics/{topic}/messages/raw [post]
func (a *API) sendRaw(c *call) error {
	return a.send(c, a.Limits.BodyBytes, func(body []byte) (produce.Batch, error) {
		return translate.RawBatch(body, c.r.Header, &c.query)
	}, digestOfRaw)
}

func (a *API) send(c *call, limit int, parse func(body []byte) (produce.Batch, error), digestOf digester) error {
	body, err := c.readBody(limit)
	if err != nil {
		return err
	}
	batch, err := parse(body)
	if err != nil {
		return err
	}
	defer batch.Free()
	key, err := c.idempotencyKey()
	if err != nil {
		return err
	}
	if key == "" {
		return c.sendBatch(batch)
	}
	return c.sendOnce(key, digestOf(c.Route, batch, body), batch)
}

// sendBatch ends a send that has no Idempotency-Key.
func (c *call) sendBatch(batch produce.Batch) error {
	return c.answerSend(c.session.Send(c.ctx, c.topic, batch))
}

// idempotencyKey returns "" if the request has none.
func (c *call) idempotencyKey() (string, error) {
	given := c.r.Header[idempotencyHeader]
	if len(given) == 0 {
		return "", nil
	}
	return translate.IdempotencyKey(iggy.InvalidParameter, idempotencyHeader, given[0])
}

// answerSend says what became of each message, unless none was sent.
func (c *call) answerSend(results []produce.Result, err error) error {
	if results == nil {
		return err
	}
	if err != nil {
		problem := c.problem(err)
		problem.Results = translate.NewSendResults(results)
		c.SendProblem(problem)
		return nil
	}
	if c.answersEmpty {
		c.WriteHeader(http.StatusOK)
		return nil
	}
	const resultSize = 100
	out := buffer.Get(resultSize * (1 + len(results)))
	defer out.Free()
	_ = c.Send(http.StatusCreated, middleware.JSONMediaType, translate.AppendSendResults(out.B, results)) // the caller has left
	return nil
}

// sendOnce ends a send that has an Idempotency-Key.
func (c *call) sendOnce(key string, digest [sha256.Size]byte, batch produce.Batch) error {
	return c.onOwner(func() error {
		results, repeated, err := c.session.SendOnce(c.ctx, service.KeyedSend{Topic: c.topic, Batch: batch, Key: key, Digest: digest})
		if repeated {
			c.Header().Set(replayedHeader, "true")
		}
		return c.answerSend(results, err)
	})
}

// A digester tells apart two sends that ask for different things to be stored.
// Its digest is stored with the messages, so it has to be the same in every release.
type digester func(route string, batch produce.Batch, body []byte) [sha256.Size]byte

// digestOfJSON leaves the batch out. The body says it all, and a delay becomes a later not-before at each repeat.
func digestOfJSON(route string, _ produce.Batch, body []byte) [sha256.Size]byte {
	return digestWith(pack.AppendStrings(nil, route), body)
}

// digestOfRaw is for a send that takes its target and its headers from outside the body.
func digestOfRaw(route string, batch produce.Batch, body []byte) [sha256.Size]byte {
	target, headers := batch.Targets[0], batch.Messages[0].Headers
	prefix := pack.AppendStrings(nil, route, target.Key)
	prefix = pack.AppendNumbers(prefix, uint64(target.Kind), uint64(target.Partition), uint64(len(headers)))
	for _, header := range headers {
		prefix = pack.AppendStrings(prefix, header.Key, string(header.Value))
	}
	return digestWith(prefix, body)
}

func digestWith(prefix, body []byte) [sha256.Size]byte {
	digest := sha256.New()
	_, _ = digest.Write(prefix) // a hash takes every write
	_, _ = digest.Write(body)
	return [sha256.Size]byte(digest.Sum(nil))
}
