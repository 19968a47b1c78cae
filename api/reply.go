package api

import (
	"math"
	"net/http"

	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/render"
	"iggy-gateway/middleware"
	"iggy-gateway/translate"
)

// newSink returns a sink whose batches are as large as the caller asks, and no larger than most.
func (c *call) newSink(read translate.Read, framing render.Framing, most int) (*render.Sink, error) {
	limit, err := c.session.ReplyLimit(read.MaxBytes)
	options := render.Options{
		Format: read.Format, Framing: framing, Limit: min(limit, most), LargestPayload: c.api.Limits.BodyBytes, NamesTopics: c.topics != nil,
	}
	return render.NewSink(c.ctx, c.session, c.api.Telemetry, options), err
}

// replySink returns a sink for a JSON reply, which has room for trailer bytes after its messages.
func (c *call) replySink(read translate.Read, trailer int) (*render.Sink, error) {
	into, err := c.newSink(read, render.InArray, math.MaxInt)
	into.Limit -= trailer
	into.Before = func(dst []byte) []byte {
		if into.Count == 0 {
			return append(dst, translate.OpenMessages...)
		}
		return append(dst, ',')
	}
	return into, err
}

// prepareRead applies the defaults to the options of a body, and returns the read with the sink of its reply.
func (c *call) prepareRead(options *translate.ReadOptions, defaultCount, trailer int) (feed.Read, *render.Sink, error) {
	read, err := options.Resolve(&c.api.Limits, defaultCount)
	if err != nil {
		return feed.Read{}, nil, err
	}
	into, err := c.replySink(read, trailer)
	return feed.Read{Count: read.Count, Wait: read.Wait, Into: into}, into, err
}

// finish answers with a sink's messages and the fields of info. It reports whether the caller can have got them.
func finish[T any](c *call, into *render.Sink, closeWith func([]byte, T) []byte, info T) bool {
	closeMessages(into, closeWith, info)
	left := c.ctx.Err() != nil
	err := into.Flush(func(body []byte) error {
		send := func() error { return c.Send(http.StatusOK, middleware.JSONMediaType, body) }
		// Workers are near the gateway, and their HTTP libraries ask for gzip unbidden. So only what a GET reads is compressed.
		const worthCompressing = 2 << 10
		if c.r.Method == http.MethodGet && len(body) > worthCompressing {
			return c.Compressed(send)
		}
		return send()
	})
	return err == nil && !left
}

// closeMessages completes the reply in a sink with the fields of info.
func closeMessages[T any](into *render.Sink, closeWith func([]byte, T) []byte, info T) {
	into.Append(func(dst []byte) []byte {
		if into.Count == 0 {
			dst = append(dst, translate.OpenMessages...)
		}
		return closeWith(dst, info)
	})
}
