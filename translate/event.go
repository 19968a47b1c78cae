package translate

import "iggy-gateway/internal/feed"

// EventsMediaType is the content type of an event stream.
const EventsMediaType = "text/event-stream"

// Retry opens an event stream, and makes EventSource reconnect after a second instead of three.
const Retry = "retry: 1000\n"

func appendEventID(dst []byte, c *feed.Cursor) []byte {
	return append(AppendCursor(append(dst, "id: "...), c), '\n')
}

// AppendEventHead appends what comes before the Message in its unnamed event. c is the position just after it.
func AppendEventHead(dst []byte, c *feed.Cursor) []byte {
	return append(appendEventID(dst, c), "data: "...)
}

// EventEnd follows the Message.
const EventEnd = "\n\n"

// AppendPositionEvent appends the event that only says where the reader is.
func AppendPositionEvent(dst []byte, c *feed.Cursor) []byte {
	dst = append(appendEventID(append(dst, "event: position\n"...), c), `data: {"cursor":"`...)
	return append(AppendCursor(dst, c), "\"}\n\n"...)
}

// AppendGapEvent appends the event of a Gap.
func AppendGapEvent(dst []byte, c *feed.Cursor, gap Gap) []byte {
	dst = appendEventID(append(dst, "event: gap\n"...), c)
	return append(AppendJSON(append(dst, "data: "...), gap), '\n')
}

// AppendEndEvent appends the last event of a stream, whose data is a Problem.
func AppendEndEvent(dst []byte, p *Problem) []byte {
	return append(AppendJSON(append(dst, "event: end\ndata: "...), p), '\n')
}
