package wire

import (
	"math"

	"github.com/zeebo/xxh3"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
)

// This file holds the batch of 0.9 and later. Every payload passes through it, so it indexes bytes directly.

const (
	batchHeadSize   = 256
	atBatchLength   = 32
	atBatchChecksum = 40
	atBatchCount    = 48

	messageHeadSize = 48
	atOffsetDelta   = 24
	atTimeDelta     = 28
	atHeadersSize   = 32
	atPayloadSize   = 36
)

// batchHead is what the server stamps on a batch. A producer leaves it zero.
type batchHead struct{ partition, offset, timestamp uint64 }

func (c *coder) encodeBatch(head batchHead, messages []iggy.Message) {
	origin := uint64(math.MaxUint64)
	for i := range messages {
		origin = min(origin, messages[i].Origin)
	}
	start := len(c.buf)
	c.skip(batchHeadSize)
	for i := range messages {
		m := &messages[i]
		at := len(c.buf)
		c.skip(messageHeadSize)
		c.buf = append(c.buf, m.Payload...)
		headersSize := c.encodeHeaders(m)
		b := c.buf[at:]
		putID(b[8:], &m.ID)
		le.PutUint32(b[atOffsetDelta:], uint32(i))
		le.PutUint32(b[atTimeDelta:], uint32(min(m.Origin-origin, math.MaxUint32)))
		le.PutUint32(b[atHeadersSize:], headersSize)
		le.PutUint32(b[atPayloadSize:], uint32(len(m.Payload)))
		le.PutUint64(b, xxh3.Hash(b[8:]))
	}
	batch := c.buf[start:]
	le.PutUint64(batch, head.partition)
	le.PutUint64(batch[8:], head.offset)
	le.PutUint64(batch[16:], head.timestamp)
	le.PutUint64(batch[24:], origin)
	le.PutUint64(batch[atBatchLength:], uint64(len(batch)))
	le.PutUint32(batch[atBatchCount:], uint32(len(messages)))
	le.PutUint64(batch[atBatchChecksum:], batchChecksum(batch, len(messages)))
}

// encodeStoredBatches writes one batch for each run of messages that were stored together.
func (c *coder) encodeStoredBatches(partition uint32, messages []iggy.Message) {
	for len(messages) > 0 {
		first, n := &messages[0], 1
		for n < len(messages) && messages[n].Timestamp == first.Timestamp && messages[n].Offset == first.Offset+uint64(n) {
			n++
		}
		c.encodeBatch(batchHead{uint64(partition), first.Offset, first.Timestamp}, messages[:n])
		messages = messages[n:]
	}
}

// batchChecksum hashes the head and each message's own checksum. The batch must be well framed.
func batchChecksum(batch []byte, count int) uint64 {
	input := buffer.Get(atBatchChecksum + 4 + 8*count)
	defer input.Free()
	input.B = append(input.B, batch[:atBatchChecksum]...)
	input.B = append(input.B, batch[atBatchCount:atBatchCount+4]...)
	for rest := batch[batchHeadSize:]; len(rest) > 0; {
		input.B = append(input.B, rest[:8]...)
		rest = rest[messageHeadSize+int(le.Uint32(rest[atHeadersSize:]))+int(le.Uint32(rest[atPayloadSize:])):]
	}
	return xxh3.Hash(input.B)
}

// decodeBatch appends one batch's messages. Only a server verifies checksums: one that decrypts
// serves messages under the checksums of their ciphertext.
func (c *coder) decodeBatch(messages []iggy.Message, verify bool) []iggy.Message {
	batch := c.buf
	head := c.take(batchHeadSize)
	if head == nil {
		return messages
	}
	offset, timestamp, origin := le.Uint64(head[8:]), le.Uint64(head[16:]), le.Uint64(head[24:])
	count := le.Uint32(head[atBatchCount:])
	for i := range count {
		whole := c.buf
		b := c.take(messageHeadSize)
		if b == nil {
			return messages
		}
		m := iggy.Message{
			ID:        readID(b[8:]),
			Offset:    offset + uint64(le.Uint32(b[atOffsetDelta:])),
			Timestamp: timestamp,
			Origin:    origin + uint64(le.Uint32(b[atTimeDelta:])),
			Payload:   c.take(int(le.Uint32(b[atPayloadSize:]))),
		}
		c.decodeHeaders(&m, c.take(int(le.Uint32(b[atHeadersSize:]))))
		if verify && c.err == nil && (le.Uint64(b) != xxh3.Hash(whole[8:len(whole)-len(c.buf)]) || m.Offset != uint64(i)) {
			c.failf("message %d has a wrong checksum or offset", i)
		}
		if c.err != nil {
			return messages
		}
		messages = append(messages, m)
	}
	batch = batch[:len(batch)-len(c.buf)]
	switch {
	case le.Uint64(head[atBatchLength:]) != uint64(len(batch)):
		c.failf("a batch's messages do not fill its length")
	case verify && le.Uint64(head[atBatchChecksum:]) != batchChecksum(batch, int(count)):
		c.failf("a batch has a wrong checksum")
	}
	return messages
}
