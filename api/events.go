package api

import (
	"cmp"
	"net/http"

	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/render"
	"iggy-gateway/internal/service"
	"iggy-gateway/translate"
)

// largestEventWrite bounds what a stream holds while its reader is stalled.
const largestEventWrite = 64 << 10

// @ID streamEvents
// @Summary Follow a topic as Server-Sent Events
// @Description An unnamed event is one Message, and its id is the cursor after it. The default start is newest.
// @Description The named events are position, caught_up (once, after all that there was at the start), gap (a Gap), unjudged (a count of messages too costly for the filter) and end (a Problem). A passing failure is a 200 with an end event.
// @Description It does not end by itself, so read it with an SSE library. From a generated client, call readTopic with wait.
// @Tags messages
// @Produce text/event-stream
// @Param Last-Event-ID header string false "A cursor, which overrides every start parameter"
// @Param cursor query string false "Go on from where an earlier read ended"
// @Param start query string false "Begin at either end" Enums(oldest, newest)
// @Param since query string false "Begin at an RFC 3339 time, a Unix time in any unit from seconds to nanoseconds, or a time ago such as -10m"
// @Param last query int false "Begin at each partition's last so many messages that match the filter" format(int64) minimum(0)
// @Param count query int false "The most messages in one write; 100 by default" format(int32) minimum(1)
// @Param max_bytes query int false "The most bytes in one write; 64 KiB at most, and by default" format(int64) minimum(1)
// @Param wait query string false "The time between position events; 15s at most, and by default"
// @Param format query string false "The form of payloads. Each falls back if a payload cannot take it" Enums(auto, json, text, base64)
// @Param where query string false "A CEL condition on headers, payload, text and more, which a message must meet"
// @Param lastEventId query string false "Last-Event-ID, for a client that cannot set the header"
// @Param latest_by query string false "A header. Begin with each topic's newest matching message for each of its values, unless that has the header deleted: true"
// @Success 200 {string} string "The event stream"
// @Router /streams/{stream}/topics/{topic}/events [get]
func (a *API) streamEvents(c *call) error {
	if c.r.Header.Get("Sec-WebSocket-Key") != "" {
		return iggy.Errorf(iggy.RouteNotFound, "This route is an event stream, and not a WebSocket. Connect to /socket in place of /events.")
	}
	query, err := c.feedQuery()
	if err != nil {
		return err
	}
	if err := c.session.StayOpen(); err != nil {
		return err
	}
	reader, err := c.follow(query, feed.MaxCursorPartitions)
	if err != nil {
		return err
	}
	into, err := c.newEventSink(query, translate.ServerSentEvents, reader, c.Push)
	if err != nil {
		return err
	}
	c.openEvents()
	if c.r.Method == http.MethodHead {
		return nil
	}
	return reader.Stream(c.ctx, into)
}

// feedQuery reads where a feed is to begin, and what it is to give.
func (c *call) feedQuery() (translate.ReadQuery, error) {
	polyfillsID, _ := c.query.Text(translate.LastEventIDParameter)
	lastEventID := cmp.Or(c.r.Header.Get("Last-Event-ID"), polyfillsID)
	_, severalTopics := c.query.Text("topic")
	route := translate.ReadRoute{Otherwise: feed.Newest, LastEventID: lastEventID, SeveralTopics: severalTopics}
	return translate.ParseReadQuery(&c.query, &c.api.Limits, route)
}

// @ID streamTopicsEvents
// @Summary Follow several topics as one stream of Server-Sent Events
// @Description As streamEvents, and each message and gap has topic. A topic that the cursor lacks begins as start, since, last or latest_by says.
// @Tags messages
// @Produce text/event-stream
// @Param topic query []string true "A topic of the stream. Repeat it for each, up to 64" collectionFormat(multi)
// @Param Last-Event-ID header string false "A cursor, which overrides the one in the query"
// @Param cursor query string false "Go on from where an earlier read ended"
// @Param start query string false "Begin at either end" Enums(oldest, newest)
// @Param since query string false "Begin at an RFC 3339 time, a Unix time in any unit from seconds to nanoseconds, or a time ago such as -10m"
// @Param last query int false "Begin at each partition's last so many messages that match the filter" format(int64) minimum(0)
// @Param count query int false "The most messages in one write; 100 by default" format(int32) minimum(1)
// @Param max_bytes query int false "The most bytes in one write; 64 KiB at most, and by default" format(int64) minimum(1)
// @Param wait query string false "The time between position events; 15s at most, and by default"
// @Param format query string false "The form of payloads. Each falls back if a payload cannot take it" Enums(auto, json, text, base64)
// @Param where query string false "A CEL condition on headers, payload, text and more, which a message must meet"
// @Param lastEventId query string false "Last-Event-ID, for a client that cannot set the header"
// @Param latest_by query string false "A header. Begin with each topic's newest matching message for each of its values, unless that has the header deleted: true"
// @Success 200 {string} string "The event stream"
// @Router /streams/{stream}/events [get]
func (a *API) streamTopicsEvents(c *call) error { return a.streamEvents(c) }

// eventSink is the service.StreamSink of an event stream and of a socket.
type eventSink struct {
	*render.Sink
	format translate.EventFormat
	cursor *feed.Cursor
	write  func(events []byte) error
}

func (c *call) newEventSink(query translate.ReadQuery, format translate.EventFormat, reader service.Reader, write func([]byte) error) (*eventSink, error) {
	into, err := c.newSink(query.Read, render.InEvent, largestEventWrite)
	into.Before = func(dst []byte) []byte { return format.AppendMessageHead(dst, &reader.Cursor) }
	into.After = []byte(format.Tail())
	return &eventSink{into, format, &reader.Cursor, write}, err
}

func (s *eventSink) Gap(partition uint32, reason feed.GapReason) {
	gap := translate.Gap{Topic: s.CurrentTopic(), PartitionID: partition, Reason: string(reason)}
	s.Append(func(dst []byte) []byte { return s.format.AppendGap(dst, s.cursor, gap) })
}

func (s *eventSink) Position() {
	s.Append(func(dst []byte) []byte { return s.format.AppendPosition(dst, s.cursor) })
}

func (s *eventSink) CaughtUp() {
	s.Append(func(dst []byte) []byte { return s.format.AppendCaughtUp(dst, s.cursor) })
}

func (s *eventSink) Unjudged(count int) {
	s.Append(func(dst []byte) []byte { return s.format.AppendUnjudged(dst, s.cursor, count) })
}

func (s *eventSink) Flush() error { return s.Sink.Flush(s.write) }

func (c *call) openEvents() {
	c.Streaming = true
	header := c.Header()
	header.Set("Content-Type", translate.EventsMediaType)
	header.Set("Cache-Control", "private, no-store")
	header.Set("X-Accel-Buffering", "no")   // or nginx holds events back
	_, _ = c.Write([]byte(translate.Retry)) // a failure shows at the next push
}

func (c *call) endEvents(err error) {
	if !c.Started() {
		c.openEvents()
	}
	if c.ctx.Err() == nil {
		_ = c.Push(translate.AppendEndEvent(nil, c.problem(err), iggy.RetryAfter(err))) // the reader has left
	}
}
