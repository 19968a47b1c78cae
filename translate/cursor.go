package translate

import (
	"math"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/pack"
)

const (
	cursorVersion = 1
	// MaxCursorPartitions keeps a cursor short enough for a URL or a header.
	MaxCursorPartitions = 256
)

// CursorSize returns a size that the cursor of a topic with so many partitions does not exceed.
func CursorSize(partitions int) int { return 64 + 28*partitions }

// AppendCursor appends a cursor's text.
func AppendCursor(dst []byte, c *feed.Cursor) []byte {
	scratch := buffer.Get(CursorSize(len(c.Positions)))
	defer scratch.Free()
	data := pack.AppendNumbers(append(scratch.B, cursorVersion), uint64(c.Topic.ID), c.Topic.CreatedAt, uint64(c.StreamHash), uint64(c.NameHash),
		c.Since, uint64(c.Turn), uint64(len(c.Positions)))
	for _, p := range c.Positions {
		data = pack.AppendNumbers(data, uint64(p.Partition), p.Next, p.Stamp)
	}
	return pack.AppendText(dst, data)
}

// DecodeCursor is the inverse of AppendCursor.
func DecodeCursor(text string) (*feed.Cursor, error) {
	version, fields, ok := pack.Open(text)
	if ok && version != cursorVersion {
		return nil, iggy.Errorf(iggy.OutdatedCursor,
			"The cursor has version %d, and this gateway reads version %d. Upgrade the gateway, or start without a cursor.", version, cursorVersion)
	}
	r := pack.Reader{Rest: fields}
	c := &feed.Cursor{
		Topic: iggy.TopicKey{ID: r.Uint32(), CreatedAt: r.Uint64()}, StreamHash: r.Uint32(), NameHash: r.Uint32(),
		Since: r.Uint64(), Turn: int(r.UpTo(math.MaxInt16)),
	}
	for range r.UpTo(MaxCursorPartitions) {
		c.Positions = append(c.Positions, feed.Position{Partition: r.Uint32(), Next: r.UpTo(math.MaxInt64), Stamp: r.Uint64()})
	}
	if !r.Whole() {
		return nil, iggy.Errorf(iggy.InvalidCursor, "The cursor is damaged or cut short. Pass it exactly as it was given, or start without one.")
	}
	return c, nil
}
