package translate

import (
	"math"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/consume"
	"iggy-gateway/internal/iggy"
)

const (
	cursorVersion = 1
	// MaxCursorPartitions keeps a cursor short enough for a URL or a header.
	MaxCursorPartitions = 256
)

// CursorSize returns a size that the cursor of a topic with so many partitions does not exceed.
func CursorSize(partitions int) int { return 64 + 28*partitions }

// AppendCursor appends a cursor's text.
func AppendCursor(dst []byte, c *consume.Cursor) []byte {
	scratch := buffer.Get(CursorSize(len(c.Positions)))
	defer scratch.Free()
	data := appendNumbers(append(scratch.B, cursorVersion), uint64(c.Topic.ID), c.Topic.CreatedAt, uint64(c.StreamHash), uint64(c.NameHash),
		c.Since, uint64(c.Turn), uint64(len(c.Positions)))
	for _, p := range c.Positions {
		data = appendNumbers(data, uint64(p.Partition), p.Next, p.Stamp)
	}
	return appendPacked(dst, data)
}

// DecodeCursor is the inverse of AppendCursor.
func DecodeCursor(text string) (*consume.Cursor, error) {
	version, fields, ok := unpack(text)
	if ok && version != cursorVersion {
		return nil, iggy.Errorf(iggy.OutdatedCursor,
			"The cursor has version %d, and this gateway reads version %d. Upgrade the gateway, or start without a cursor.", version, cursorVersion)
	}
	r := fieldReader{rest: fields}
	c := &consume.Cursor{
		Topic: iggy.TopicKey{ID: r.u32(), CreatedAt: r.u64()}, StreamHash: r.u32(), NameHash: r.u32(),
		Since: r.u64(), Turn: int(r.upTo(math.MaxInt16)),
	}
	for range r.upTo(MaxCursorPartitions) {
		c.Positions = append(c.Positions, consume.Position{Partition: r.u32(), Next: r.upTo(math.MaxInt64), Stamp: r.u64()})
	}
	if !r.whole() {
		return nil, iggy.Errorf(iggy.InvalidCursor, "The cursor is damaged or cut short. Pass it exactly as it was given, or start without one.")
	}
	return c, nil
}
