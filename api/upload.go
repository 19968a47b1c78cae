package api

import (
	"context"
	"io"
	"net/http"
	"time"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/produce"
	"iggy-gateway/middleware"
	"iggy-gateway/translate"
)

// chunkSize is how much of an upload is sent to Iggy at a time.
const chunkSize = 1 << 20

// @ID uploadLines
// @Summary Upload a file, a message to a line
// @Description The lines go to one partition, in order. Blank lines are skipped. A failure has resume_from_line.
// @Tags messages
// @Accept octet-stream
// @Param body body string true "Text in UTF-8 or UTF-16"
// @Param key query string false "Picks the partition"
// @Param partition_id query int false "The partition, instead of a key" format(int64) minimum(0)
// @Param envelope query bool false "Each line is a Message, as an export writes it"
// @Param from_line query int false "Skip the lines before this one, counted from 1" format(int64) minimum(0)
// @Success 201 {object} translate.UploadResult "Every line is stored"
// @Failure 409 {object} translate.Problem "The topic has no partitions"
// @Failure 501 {object} translate.Problem "A 0.8 server that deduplicates cannot be given ids"
// @Router /streams/{stream}/topics/{topic}/messages/lines [post]
func (a *API) uploadLines(c *call) error {
	query, err := translate.ParseUploadQuery(&c.query)
	if err != nil {
		return err
	}
	if len(c.r.Header[idempotencyHeader]) > 0 {
		return iggy.Invalid(iggy.InvalidParameter, idempotencyHeader, "cannot protect an upload, which is stored as it arrives. Resume a failed one with from_line")
	}
	if err := c.stayOpen(); err != nil {
		return err
	}
	u := upload{api: a, call: c, resume: max(query.FromLine, 1), payloads: buffer.Get(chunkSize)}
	defer u.payloads.Free()
	if err = u.run(query); err == nil {
		return reply(c, http.StatusCreated, translate.UploadResult{Count: u.count})
	}
	if u.count > 0 && iggy.Passing(err) && !iggy.InDoubt(err) {
		err = iggy.Errorf(iggy.PartiallyStored, "The upload stopped (%s). Repeat it with from_line=%d.", iggy.CodeOf(err), u.resume).Because(err)
	}
	problem := c.Problem(err)
	problem.Count, problem.ResumeFromLine, problem.UnknownThroughLine = &u.count, u.resume, u.unknownThrough
	if u.home.Kind == iggy.ByPartition {
		problem.PartitionID = &u.home.Partition
	}
	c.unreserve()
	c.SendProblemEarly(c.r, problem)
	return nil
}

// upload sends a file in chunks, one after another and each to one partition, so that what is stored is always a beginning of it.
type upload struct {
	api  *API
	call *call
	// home is the partition of the lines that name none.
	home iggy.Partitioning

	chunk    produce.Batch
	lines    []int64 // of the chunk's messages
	size     int
	began    time.Time
	payloads *buffer.Buffer
	// unfinished counts the bytes that were read since the last message.
	unfinished int

	count, resume, unknownThrough int64
}

// readerFunc is a function as an io.Reader.
type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// open returns the body's lines. Each read of the body has its own deadline, and a line that grows long is accounted for.
func (u *upload) open(query translate.UploadQuery) (*translate.Lines, error) {
	c := u.call
	control := http.NewResponseController(c.ResponseWriter)
	body, err := middleware.BodyReader(c.r, readerFunc(func(p []byte) (int, error) {
		_ = control.SetReadDeadline(time.Now().Add(u.api.BodyTimeout)) // fails only on a closed connection, and so does the read
		return c.r.Body.Read(p)
	}))
	if err != nil {
		return nil, err
	}
	return translate.NewLines(readerFunc(func(p []byte) (int, error) {
		if err := c.reserve(copies * chunkSize * (1 + min(u.unfinished, u.api.Limits.BodyBytes)/chunkSize)); err != nil {
			return 0, err
		}
		n, err := body.Read(p)
		u.unfinished += n
		return n, err
	}), c.r.Header.Get("Content-Type"), query, &u.api.Limits)
}

func (u *upload) run(query translate.UploadQuery) error {
	c := u.call
	layout, err := c.client.Layout(c.ctx, c.topic())
	if err != nil {
		return err
	}
	switch u.home = query.Target; {
	case u.home.Kind == 0:
		u.home = u.api.Producer.OnePartition(c.topic(), layout)
	case u.home.Kind == iggy.ByKey && layout.Count > 0:
		u.home = iggy.Partitioning{Kind: iggy.ByPartition, Partition: iggy.KeyPartition(u.home.Key, layout.First, layout.Count)}
	}
	lines, err := u.open(query)
	if err != nil {
		return err
	}
	for {
		message, target, err := lines.Next()
		u.unfinished = 0
		if target.Kind == 0 || query.Target.Kind != 0 {
			target = u.home
		}
		if err == nil {
			err = lines.Blame(layout.Limits.Check(&message))
		}
		if err != nil || u.full(&message, target) {
			if err := u.flush(); err != nil {
				return err
			}
			u.resume = max(lines.Line, u.resume)
		}
		if err == io.EOF { //nolint:errorlint // It is returned bare, and a failure may wrap it.
			return nil
		} else if err != nil {
			return err
		}
		u.add(message, target, lines.Line)
	}
}

// full reports whether the chunk has to go before a message is added. Its age counts too, for a body that trickles in.
func (u *upload) full(m *iggy.Message, target iggy.Partitioning) bool {
	const oldest = 200 * time.Millisecond
	return len(u.lines) > 0 && (target != u.chunk.Targets[0] || u.size+m.Size() > chunkSize || time.Since(u.began) > oldest)
}

func (u *upload) add(m iggy.Message, target iggy.Partitioning, line int64) {
	if len(u.lines) == 0 {
		u.began = time.Now()
	}
	at := len(u.payloads.B)
	u.payloads.B = append(u.payloads.B, m.Payload...)
	m.Payload = u.payloads.B[at:]
	u.chunk.Messages, u.chunk.Targets = append(u.chunk.Messages, m), append(u.chunk.Targets, target)
	u.lines, u.size = append(u.lines, line), u.size+m.Size()
}

func (u *upload) flush() error {
	if len(u.lines) == 0 {
		return nil
	}
	c := u.call
	u.resume = u.lines[0]
	if err := u.api.stillAllowed(c); err != nil {
		return err
	}
	u.api.addTraceparent(c, u.chunk.Messages)
	// A body that breaks off ends the request's context, but the whole lines before the break are still stored.
	results, err := u.api.Producer.Send(context.WithoutCancel(c.ctx), c.client, c.topic(), u.chunk)
	for i, result := range results {
		switch result.Outcome {
		case produce.Stored:
			u.count, u.resume = u.count+1, u.lines[i]+1
		case produce.Unknown:
			u.unknownThrough = u.lines[i]
		}
	}
	u.chunk.Messages, u.chunk.Targets, u.lines = u.chunk.Messages[:0], u.chunk.Targets[:0], u.lines[:0]
	u.payloads.B, u.size = u.payloads.B[:0], 0
	return err
}
