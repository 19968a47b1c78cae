package feed

import (
	"cmp"
	"slices"
)

// leads says that between two milestones, only the messages just after hits can match a reader's filter.
type leads struct {
	// from is nil if nothing is known.
	from, until *milestone
	// hits are in the order of comparePositions.
	hits []Position
}

func comparePositions(a, b Position) int {
	return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Next, b.Next))
}

func (l *leads) forget() { l.from = nil }

// cover reports whether a position lies between the milestones, in the very log that the sorter read.
// Offsets are given out again after a purge or a crash. Times are not, and so they tell one log from another.
func (l *leads) cover(at int, position Position) bool {
	if l.from == nil || at >= len(l.from.place.Positions) {
		return false
	}
	from, until := l.from.place.Positions[at], l.until.place.Positions[at]
	if position == from {
		return true
	}
	return from.Stamp != 0 && position.Blur == 0 &&
		from.Next < position.Next && position.Next < until.Next && from.Stamp <= position.Stamp && position.Stamp <= until.Stamp
}

// ahead returns the hits from a position on, up to the last milestone.
func (l *leads) ahead(at int, position Position) []Position {
	first, _ := slices.BinarySearchFunc(l.hits, position, comparePositions)
	end, _ := slices.BinarySearchFunc(l.hits, l.until.place.Positions[at], comparePositions)
	return l.hits[first:end]
}

// stretchEnd returns the offset up to which it is worth reading on from a position, or 0 if the leads do not say.
func (l *leads) stretchEnd(at int, position Position) (end uint64) {
	if !l.cover(at, position) {
		return 0
	}
	const worthSkipping = 16
	for _, hit := range l.ahead(at, position) {
		if end > 0 && hit.Next > end+worthSkipping {
			break
		}
		end = hit.Next + 1
	}
	return end
}

// skipAhead moves a position to the next message that can match, as far as the leads know, and returns by how many.
func (t *tail) skipAhead(at int) int {
	position := &t.place.Positions[at]
	if !t.leads.cover(at, *position) || t.leads.from.place.Topic != t.place.Topic {
		return 0
	}
	before := position.Next
	if hits := t.leads.ahead(at, *position); len(hits) > 0 {
		*position = hits[0]
	} else {
		*position, t.finished[at] = t.leads.until.place.Positions[at], t.leads.until.finished[at]
	}
	return int(position.Next - before)
}
