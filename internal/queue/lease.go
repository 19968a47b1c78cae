package queue

import (
	"context"
	"time"

	"iggy-gateway/internal/wait"
)

// A receive does not wait for its leases to be stored. A lease is stored once it has lasted saveLeaseAfter, so a job that is acked
// sooner costs no write. With the saver's pause and the write itself, that stays below the half second that the manual promises.
const (
	saveLeaseAfter   = 250 * time.Millisecond
	leaseSaverPauses = 50 * time.Millisecond
)

// A youngLease is a lease that an item was given less than saveLeaseAfter ago.
type youngLease struct {
	item  *item
	lease *lease
}

// leaseReady leases up to count ready items, the oldest first.
func (table *itemTable) leaseReady(count int, to *lease, expires int64) []itemCopy {
	return table.leaseEach(table.ready.first, count, to, expires)
}

// leaseEach is leaseReady in the order in which next picks among the ready items.
func (table *itemTable) leaseEach(next func() *item, count int, to *lease, expires int64) []itemCopy {
	taken, changedAt := make([]itemCopy, 0, min(count, table.ready.Len())), table.tick()
	for len(taken) < count && table.ready.Len() > 0 {
		it := next()
		if table.policy.exhausted(it.attempts) { // the policy has changed
			table.schedule(it)
			continue
		}
		for ; it != nil && len(taken) < count; it = table.nextInRun(it) {
			it.lease, it.expires, it.changedAt = to, expires, changedAt
			table.schedule(it)
			table.young = append(table.young, youngLease{it, to})
			taken = append(taken, copyOf(it))
		}
	}
	return taken
}

// nextInRun returns the item that may go out right behind one that has just been leased, or nil.
func (table *itemTable) nextInRun(it *item) *item {
	next := it.next
	if !table.leasesRuns || next == nil || next.due > table.now || table.policy.exhausted(next.attempts) {
		return nil
	}
	return next
}

// markLeasesUnsaved puts the young leases that were given up to a time, and that still hold, into the next record.
func (table *itemTable) markLeasesUnsaved(givenBy int64) {
	for len(table.young) > 0 && table.young[0].lease.since <= givenBy {
		oldest := table.young[0]
		table.young = table.young[1:]
		if oldest.item.lease == oldest.lease {
			table.unsaved[oldest.item] = struct{}{}
		}
	}
	if len(table.young) == 0 {
		table.young = nil // or its array would keep finished items in memory
	}
}

// expireLeases ends the leases whose time is up, and returns how many there were.
func (table *itemTable) expireLeases() (expired int) {
	const failingGrace = 100_000
	for it := table.leased.first(); it != nil && it.expires <= table.now; it = table.leased.first() {
		if it.failing {
			table.moveExpiry(it, table.now+failingGrace)
			continue
		}
		// The message has already waited for the length of the lease, so there is no back-off.
		it.attempts++
		table.endLease(it)
		expired++
	}
	return expired
}

func (table *itemTable) endLease(it *item) {
	it.lease, it.expires = nil, 0
	table.unsaved[it] = struct{}{}
	table.schedule(it)
}

func (table *itemTable) moveExpiry(it *item, expires int64) {
	table.leased.remove(it)
	it.expires = expires
	table.startTimer(&table.leased, it)
}

// extend changes when a lease ends. It does so before the journal has it, so that the lease cannot expire during the write.
func (table *itemTable) extend(it *item, expires int64) {
	table.moveExpiry(it, expires)
	it.changedAt = table.tick()
	table.unsaved[it] = struct{}{}
}

// cancelLease ends a lease, if the item still has it, without using up an attempt.
func (table *itemTable) cancelLease(it *item, from *lease) {
	if it.lease != nil && it.lease.id == from.id {
		it.changedAt = table.tick()
		table.endLease(it)
	}
}

// startLeaseSaver makes sure that the young leases will be stored, even if no request writes a record. The caller holds qs.mu.
// The maintainer cannot do that, since its other work may take seconds.
func (qs *queueState) startLeaseSaver() {
	if qs.savingLeases || len(qs.table.young) == 0 {
		return
	}
	qs.savingLeases = true
	s := qs.service
	s.tasks.Go(func() {
		for more := true; more && wait.Sleep(s.running, leaseSaverPauses) == nil; {
			more = qs.saveLeases()
		}
	})
}

// saveLeases stores what is unsaved, and reports whether young leases are left.
func (qs *queueState) saveLeases() (more bool) {
	var unsaved bool
	qs.advanceThen(func(table *itemTable) {
		unsaved, more = len(table.unsaved) > 0, len(table.young) > 0
		qs.savingLeases = more
	})
	if unsaved {
		_ = qs.storeInBackground() // the maintainer tries again
	}
	return more
}

// storeInBackground writes a record that has no request's changes, if there is a credential to write it with.
func (qs *queueState) storeInBackground() error {
	var writer *view
	qs.locked(func() {
		if writer = qs.maintenanceClient; writer != nil {
			writer.client.Hold()
		}
	})
	if writer == nil {
		return nil
	}
	defer writer.client.Release()
	return writer.journalWriter().store(context.Background(), nil)
}
