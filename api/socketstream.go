package api

import (
	"context"

	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/translate"
)

// @ID openStreamSocket
// @Summary Send in order, and follow topics, over a WebSocket
// @Description Frames are JSON. {"ref": 1, "send": {"topic": "orders", "messages": […]}} is answered with that ref, and a result or a problem.
// @Description Each event of streamTopicsEvents comes as {"event": …, "cursor": …, "data": …}. Without an Authorization header, first send {"token": …}.
// @Description It needs a WebSocket library, and cannot be called from a generated client.
// @Tags messages
// @Param topic query []string false "A topic to follow. Repeat it for each, up to 64. With none, the socket only sends" collectionFormat(multi)
// @Param cursor query string false "Go on from where an earlier read ended"
// @Param start query string false "Begin at either end" Enums(oldest, newest)
// @Param since query string false "Begin at an RFC 3339 time, a Unix time in any unit from seconds to nanoseconds, or a time ago such as -10m"
// @Param last query int false "Begin at each partition's last so many messages that match the filter" format(int64) minimum(0)
// @Param count query int false "The most messages in one write; 100 by default" format(int32) minimum(1)
// @Param max_bytes query int false "The most bytes in one write; 64 KiB at most, and by default" format(int64) minimum(1)
// @Param wait query string false "The time between position events; 15s at most, and by default"
// @Param format query string false "The form of payloads. Each falls back if a payload cannot take it" Enums(auto, json, text, base64)
// @Param where query string false "A CEL condition on headers, payload, text and more, which a message must meet"
// @Param lastEventId query string false "A cursor, which overrides the other one and, with one topic, every start parameter"
// @Param latest_by query string false "A header. Begin with each topic's newest matching message for each of its values, unless that has the header deleted: true"
// @Success 101 "The socket is open"
// @Failure 426 {object} translate.Problem "The request is not a WebSocket handshake"
// @Router /streams/{stream}/socket [get]
func (a *API) openStreamSocket(s *socketCall) error {
	if s.topics != nil {
		return s.sendAndFollow(nil)
	}
	if err := s.query.RefuseWithoutTopic(); err != nil {
		return err
	}
	return s.run(newSocketSender(s, nil), nil)
}

// @ID openTopicSocket
// @Summary Send in order, and follow one topic, over a WebSocket
// @Description As openStreamSocket, with the events of streamEvents. A send goes to this topic unless it names another.
// @Tags messages
// @Param cursor query string false "Go on from where an earlier read ended"
// @Param start query string false "Begin at either end" Enums(oldest, newest)
// @Param since query string false "Begin at an RFC 3339 time, a Unix time in any unit from seconds to nanoseconds, or a time ago such as -10m"
// @Param last query int false "Begin at each partition's last so many messages that match the filter" format(int64) minimum(0)
// @Param count query int false "The most messages in one write; 100 by default" format(int32) minimum(1)
// @Param max_bytes query int false "The most bytes in one write; 64 KiB at most, and by default" format(int64) minimum(1)
// @Param wait query string false "The time between position events; 15s at most, and by default"
// @Param format query string false "The form of payloads. Each falls back if a payload cannot take it" Enums(auto, json, text, base64)
// @Param where query string false "A CEL condition on headers, payload, text and more, which a message must meet"
// @Param lastEventId query string false "A cursor, which overrides the other one and, with one topic, every start parameter"
// @Param latest_by query string false "A header. Begin with each topic's newest matching message for each of its values, unless that has the header deleted: true"
// @Success 101 "The socket is open"
// @Failure 426 {object} translate.Problem "The request is not a WebSocket handshake"
// @Router /streams/{stream}/topics/{topic}/socket [get]
func (a *API) openTopicSocket(s *socketCall) error { return s.sendAndFollow(&s.topic.Topic) }

func (s *socketCall) sendAndFollow(defaultTopic *iggy.Identifier) error {
	f := &socketFeed{socketCall: s, query: s.feedStart}
	return s.run(newSocketSender(s, defaultTopic), f.follow)
}

// A socketFeed writes the events of the topics that a socket follows.
type socketFeed struct {
	*socketCall
	query translate.ReadQuery
	// written is the cursor after the last event that was written, or empty.
	written  []byte
	caughtUp bool
}

// follow returns when the socket has to end. After each renewal it starts again from its cursor, as a client that reconnects would.
// So nothing is read under an earlier credential or its claims.
func (f *socketFeed) follow() error {
	for {
		lifetime := f.connection.Lifetime()
		err := f.followDuring(lifetime)
		if renewed := lifetime.Err() != nil && f.connection.Ended().Err() == nil; !renewed {
			return err
		}
		if len(f.written) > 0 {
			if f.query.Cursor, err = feed.DecodeCursor(string(f.written)); err != nil {
				return err
			}
		}
	}
}

func (f *socketFeed) followDuring(ctx context.Context) error {
	request, err := f.openRequest(ctx)
	if err != nil {
		return err
	}
	defer request.close()
	reader, err := request.follow(f.query, feed.MaxCursorPartitions)
	if err != nil {
		return err
	}
	into, err := request.newEventSink(f.query, translate.EventLines, reader, func(events []byte) error {
		f.written = feed.AppendCursor(f.written[:0], &reader.Cursor)
		return f.conn.WriteLines(events)
	})
	if err != nil {
		return err
	}
	return reader.Stream(ctx, socketSink{into, f})
}

// A socketSink says caught_up once, however often its feed starts again.
type socketSink struct {
	*eventSink
	feed *socketFeed
}

func (s socketSink) CaughtUp() {
	if !s.feed.caughtUp {
		s.feed.caughtUp = true
		s.eventSink.CaughtUp()
	}
}
