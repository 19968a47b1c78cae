package translate

import (
	"strconv"
	"time"

	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/render"
)

// EventsMediaType is the content type of an event stream. Without the charset, some clients read it as Latin-1.
const EventsMediaType = "text/event-stream; charset=utf-8"

// Retry opens an event stream, and makes EventSource reconnect after a second instead of three.
const Retry = "retry: 1000\n"

// An EventFormat says how the events of a feed are written.
type EventFormat uint8

// The formats.
const (
	// ServerSentEvents leaves the event of a message unnamed.
	ServerSentEvents EventFormat = iota
	// EventLines gives each event one line, which a socket sends as a frame.
	EventLines
)

const messageEvent = "message"

// appendHead appends all that comes before an event's data.
func (f EventFormat) appendHead(dst []byte, name string, c *feed.Cursor) []byte {
	if f == EventLines {
		dst = append(append(dst, `{"event":"`...), name...)
		dst = feed.AppendCursor(append(dst, `","cursor":"`...), c)
		return append(dst, `","data":`...)
	}
	if name != messageEvent {
		dst = append(append(append(dst, "event: "...), name...), '\n')
	}
	dst = feed.AppendCursor(append(dst, "id: "...), c)
	return append(dst, "\ndata: "...)
}

// Tail follows an event's data.
func (f EventFormat) Tail() string {
	if f == EventLines {
		return "}\n"
	}
	return "\n\n"
}

// AppendMessageHead appends what comes before the Message in its event. c is the position just after it.
func (f EventFormat) AppendMessageHead(dst []byte, c *feed.Cursor) []byte {
	return f.appendHead(dst, messageEvent, c)
}

// AppendPosition appends the event that only says where the reader is.
func (f EventFormat) AppendPosition(dst []byte, c *feed.Cursor) []byte {
	return f.appendCursorEvent(dst, "position", c)
}

// AppendCaughtUp appends the event that follows all that there was when the stream began.
func (f EventFormat) AppendCaughtUp(dst []byte, c *feed.Cursor) []byte {
	return f.appendCursorEvent(dst, "caught_up", c)
}

func (f EventFormat) appendCursorEvent(dst []byte, name string, c *feed.Cursor) []byte {
	dst = feed.AppendCursor(append(f.appendHead(dst, name, c), `{"cursor":"`...), c)
	return append(append(dst, `"}`...), f.Tail()...)
}

// AppendGap appends the event of a Gap.
func (f EventFormat) AppendGap(dst []byte, c *feed.Cursor, gap Gap) []byte {
	return append(appendEventData(f.appendHead(dst, "gap", c), gap), f.Tail()...)
}

// AppendUnjudged appends the event that says how many messages the filter has just left out for their cost.
func (f EventFormat) AppendUnjudged(dst []byte, c *feed.Cursor, count int) []byte {
	dst = strconv.AppendInt(append(f.appendHead(dst, "unjudged", c), `{"count":`...), int64(count), 10)
	return append(append(dst, '}'), f.Tail()...)
}

// AppendEndEvent appends the last of some Server-Sent Events, whose data is a Problem. It asks for a longer pause than Retry does, if need be.
func AppendEndEvent(dst []byte, p *Problem, retryAfter time.Duration) []byte {
	if retryAfter > time.Second {
		dst = strconv.AppendInt(append(dst, "retry: "...), retryAfter.Milliseconds()+1, 10)
		dst = append(dst, '\n')
	}
	return append(appendEventData(append(dst, "event: end\ndata: "...), p), ServerSentEvents.Tail()...)
}

// appendEventData appends JSON with no line break in it or after it.
func appendEventData[T any](dst []byte, shape T) []byte {
	return render.EscapeUnicodeBreaks(trimNewline(AppendJSON(dst, shape)), len(dst))
}

// trimNewline drops the newline that ends every reply.
func trimNewline(reply []byte) []byte { return reply[:len(reply)-1] }
