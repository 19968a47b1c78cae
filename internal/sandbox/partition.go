package sandbox

import (
	"cmp"
	"slices"
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

type consumerKey struct {
	group bool
	id    uint32
}

type partition struct {
	id        uint32
	createdAt uint64
	messages  []iggy.Message
	next      uint64
	size      uint64
	// sealed has the offset at which each closed segment ends, and open the size of the one after them.
	sealed  []uint64
	open    uint64
	offsets map[consumerKey]uint64
	windows map[wire.ClientID]*window

	// uncutOffsets has what is on disk for the offsets that were loaded at a start and not stored since.
	uncutOffsets map[consumerKey]uint64
	// resumeAt is the least offset of the next message, after a released server has crashed.
	resumeAt uint64

	// The messages from saved on are only in a buffer, of which 0.7 loses track after these events.
	saved             uint64
	restarted, purged bool

	// On 0.9: a purge that is yet to happen, and a deleted partition that still answers for this one.
	purgeAt time.Time
	ghost   *partition
	fadesAt time.Time
}

func newPartition(id uint32, now uint64) *partition {
	return &partition{
		id: id, createdAt: now, windows: map[wire.ClientID]*window{},
		offsets: map[consumerKey]uint64{}, uncutOffsets: map[consumerKey]uint64{},
	}
}

func (c *conn) partition(t *topic, id uint32) *partition {
	fatalIf(id >= 1<<20 && !c.model.Numbered() && c.model.Version > wire.V00, "a partition id above 20 bits reaches another partition")
	i := uint64(id) - uint64(c.model.FirstPartition())
	refuseIf(i >= uint64(len(t.partitions)), iggy.StatusPartitionNotFound)
	t.partitions[i].catchUp()
	return t.partitions[i]
}

// catchUp carries out what was due to happen by now.
func (p *partition) catchUp() {
	now := time.Now()
	if !p.purgeAt.IsZero() && now.After(p.purgeAt) {
		p.clear()
	}
	if p.ghost != nil && now.After(p.ghost.fadesAt) {
		p.ghost = nil
	}
}

// served returns the partition that answers reads.
func (p *partition) served() *partition { return cmp.Or(p.ghost, p) }

func (p *partition) clear() {
	p.messages, p.sealed, p.next, p.saved, p.size, p.open, p.purgeAt = nil, nil, 0, 0, 0, 0, time.Time{}
	p.resumeAt = 0
	clear(p.offsets)
	clear(p.uncutOffsets)
}

func (p *partition) current() uint64 { return max(p.next, 1) - 1 }

func (p *partition) record() iggy.Partition {
	record := iggy.Partition{ID: p.id, CreatedAt: p.createdAt, Segments: 1}
	p.catchUp()
	if p.purgeAt.IsZero() { // the counters show a purge before the polls do
		record.Segments += uint32(len(p.sealed))
		record.CurrentOffset, record.Size, record.Messages = p.current(), p.size, uint64(len(p.messages))
	}
	return record
}

// recordAt is record as a node has it that knows only the messages stored before a time.
func (p *partition) recordAt(timestamp uint64) iggy.Partition {
	record := p.record()
	for i := len(p.messages) - 1; record.Messages > 0 && p.messages[i].Timestamp >= timestamp; i-- {
		record.Messages--
		record.Size -= uint64(p.messages[i].Size())
		record.CurrentOffset = max(p.messages[i].Offset, 1) - 1
	}
	return record
}

func (p *partition) add(messages []iggy.Message, now, segmentSize uint64) {
	for _, m := range messages {
		m.Offset, m.Timestamp = p.next, now
		p.messages, p.next = append(p.messages, m), p.next+1
		p.size, p.open = p.size+uint64(m.Size()), p.open+uint64(m.Size())
	}
	if p.open >= segmentSize {
		p.sealed, p.open = append(p.sealed, p.next), 0
	}
	const saveEvery = 1024
	if p.next-p.saved >= saveEvery {
		p.saved = p.next
	}
}

// from returns the index of the first message at or after an offset.
func (p *partition) from(offset uint64) int {
	i, _ := slices.BinarySearchFunc(p.messages, offset, func(m iggy.Message, offset uint64) int { return cmp.Compare(m.Offset, offset) })
	return i
}

func (p *partition) trim(segments int, keepUnread bool) {
	for ; segments > 0 && len(p.sealed) > 0; segments-- {
		end := p.sealed[0]
		for _, stored := range p.offsets {
			if keepUnread && stored+1 < end {
				return
			}
		}
		n := p.from(end)
		for i := range n {
			p.size -= uint64(p.messages[i].Size())
		}
		p.messages, p.sealed = p.messages[n:], p.sealed[1:]
	}
}

// read returns what a poll finds.
func (p *partition) read(v wire.Version, who consumerKey, start iggy.Start, count uint32) []iggy.Message {
	var first int
	switch start.Kind {
	case iggy.AtOffset:
		first = p.from(start.Value)
	case iggy.AtTimestamp:
		first, _ = slices.BinarySearchFunc(p.messages, start.Value, func(m iggy.Message, at uint64) int { return cmp.Compare(m.Timestamp, at) })
	case iggy.AtLast:
		first = max(len(p.messages)-int(count), 0)
	case iggy.AtNext:
		if stored, ok := p.offsets[who]; ok {
			first = p.from(stored + 1)
		}
	}
	end := min(first+int(count), len(p.messages))
	switch unsaved := p.from(p.saved); {
	case v == wire.V07 && p.purged:
		end = max(min(end, unsaved), first)
	case v == wire.V07 && p.restarted && first < unsaved && unsaved < len(p.messages):
		return p.messages[unsaved:min(unsaved+int(count), len(p.messages))]
	case v == wire.V00 && p.restarted && first < unsaved && unsaved < end:
		first = unsaved
	}
	return p.messages[first:end]
}
