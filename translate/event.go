package translate

import (
	"fmt"

	"iggy-gateway/internal/consume"
	"iggy-gateway/internal/iggy"
)

// EventsMediaType is the content type of an event stream.
const EventsMediaType = "text/event-stream"

// Retry opens an event stream, and makes EventSource reconnect after a second instead of three.
const Retry = "retry: 1000\n"

func appendEventID(dst []byte, c *consume.Cursor) []byte {
	return append(AppendCursor(append(dst, "id: "...), c), '\n')
}

// AppendMessageEvent appends the unnamed event of one message. c is the position just after it.
func AppendMessageEvent(dst []byte, c *consume.Cursor, partition uint32, m *iggy.Message, format Format) []byte {
	dst = append(appendEventID(dst, c), "data: "...)
	return append(AppendMessage(dst, partition, m, format, InEvent), "\n\n"...)
}

// AppendPositionEvent appends the event that only says where the reader is.
func AppendPositionEvent(dst []byte, c *consume.Cursor) []byte {
	dst = append(appendEventID(append(dst, "event: position\n"...), c), `data: {"cursor":"`...)
	return append(AppendCursor(dst, c), "\"}\n\n"...)
}

// AppendGapEvent appends the event of a Gap.
func AppendGapEvent(dst []byte, c *consume.Cursor, partition uint32, reason consume.GapReason) []byte {
	dst = appendEventID(append(dst, "event: gap\n"...), c)
	return fmt.Appendf(dst, "data: {\"partition_id\":%d,\"reason\":%q}\n\n", partition, reason)
}

// AppendEndEvent appends the last event of a stream, whose data is a Problem.
func AppendEndEvent(dst []byte, p *Problem) []byte {
	return append(AppendJSON(append(dst, "event: end\ndata: "...), p), '\n')
}
