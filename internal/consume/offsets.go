package consume

import (
	"context"
	"slices"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
)

// owners maps partitions to those of the caller's members that own them, which stay in use until done is called.
func (g *Group) owners(ctx context.Context, state *group) (owners map[uint32]*member, done func(), err error) {
	members := state.use(g.seen.client.User(), g.ref.TopicRef, func(*member) bool { return true })
	owners = map[uint32]*member{}
	for _, m := range members {
		assigned, err := m.Assigned(ctx, g.ref.TopicRef)
		if err != nil {
			state.done(members...)
			return nil, nil, err
		}
		for _, p := range assigned.Partitions {
			owners[p] = m
		}
	}
	return owners, func() { state.done(members...) }, nil
}

// Offsets returns the group's place in every partition, or in only one. It never joins,
// so where only an owner can read an offset it leaves out what the caller's members do not own.
func (g *Group) Offsets(ctx context.Context, only *uint32) ([]iggy.ConsumerOffset, error) {
	partitions, err := g.partitions(ctx, only)
	if err != nil {
		return nil, err
	}
	var owners map[uint32]*member
	offsets := make([]iggy.ConsumerOffset, 0, len(partitions))
	for _, p := range partitions {
		progress, readable, err := g.seen.client.GroupProgress(ctx, g.ref, &p)
		if !readable && err == nil {
			if owners == nil {
				var done func()
				if owners, done, err = g.owners(ctx, g.state()); err != nil {
					return nil, err
				}
				defer done()
			}
			if m := owners[p.ID]; m != nil {
				progress, err = m.Progress(ctx, g.ref.TopicRef, &p)
				readable = err == nil
			}
		}
		if err != nil && iggy.CodeOf(err) != iggy.LeaseLost {
			return nil, err
		}
		if readable {
			offsets = append(offsets, iggy.ConsumerOffset{Partition: p, Progress: progress})
		}
	}
	if only != nil && len(offsets) == 0 {
		return nil, iggy.Errorf(iggy.NotSupported,
			"This Iggy server tells a group's offset only to the partition's owner, and no member of yours here owns partition %d.", *only)
	}
	return offsets, nil
}

// partitions returns every partition, or only one, with its true end.
func (g *Group) partitions(ctx context.Context, only *uint32) ([]iggy.Partition, error) {
	if only == nil {
		err := g.learnEnds(ctx)
		return g.seen.topic.Partitions, err
	}
	p, err := g.partition(ctx, *only)
	if err != nil {
		return nil, err
	}
	return []iggy.Partition{*p}, nil
}

// SetOffset stores the group's progress in one partition, or forgets it.
func (g *Group) SetOffset(ctx context.Context, partition uint32, progress iggy.Progress) (iggy.ConsumerOffset, error) {
	p, err := g.partition(ctx, partition)
	if err != nil {
		return iggy.ConsumerOffset{}, err
	}
	target := iggy.ConsumerOffset{Partition: *p, Progress: progress}
	return target, g.move(ctx, []iggy.ConsumerOffset{target})
}

// Seek moves the group in every partition.
func (g *Group) Seek(ctx context.Context, start Start) ([]iggy.ConsumerOffset, error) {
	if err := g.learnEnds(ctx); err != nil {
		return nil, err
	}
	var targets, moves []iggy.ConsumerOffset
	for _, p := range g.seen.topic.Partitions {
		next, err := start.resolve(ctx, g.seen.client, g.ref.TopicRef, &p)
		if err != nil {
			return nil, err
		}
		target := iggy.ConsumerOffset{Partition: p, Progress: iggy.Progress{Next: next}}
		if targets = append(targets, target); p.End() > 0 || start.Kind == Oldest {
			moves = append(moves, target)
		}
	}
	return targets, g.move(ctx, moves)
}

func errGroupActive() error {
	return iggy.Errorf(iggy.GroupActive,
		"Other members own partitions of this group, and only an owner can move an offset. Nothing was moved; stop them and retry.")
}

// move stores offsets, and ends the receipts of their partitions. It stores none unless the caller's members own them all.
func (g *Group) move(ctx context.Context, targets []iggy.ConsumerOffset) error {
	for i := range targets {
		if err := g.seen.client.CheckProgress(ctx, &targets[i].Partition, targets[i].Progress); err != nil {
			return err
		}
	}
	state := g.state()
	if g.sweep(ctx, state) {
		var err error
		if g.info, err = g.seen.client.Group(ctx, g.ref); err != nil {
			return err
		}
	}
	if g.info.MembersCount == 0 && len(targets) > 0 {
		// Join for the moment, unless workers begin to use the member meanwhile.
		m, err := g.member(ctx, state, "")
		if err != nil {
			return err
		}
		defer func() {
			state.done(m)
			<-g.service.dismiss(state, func(other *member) bool { return other == m && m.requests == 0 && !state.holds(m) })
		}()
	}
	owners, done, err := g.ownersOfAll(ctx, state, targets)
	if err != nil {
		return err
	}
	defer done()
	for i := range targets {
		switch err := g.moveOne(context.WithoutCancel(ctx), state, owners[targets[i].Partition.ID], &targets[i]); {
		case err != nil && i > 0:
			return iggy.Errorf(iggy.PartiallyStored, "Only %d of %d partitions were moved (%s). Repeat the request.", i, len(targets), iggy.CodeOf(err)).Because(err)
		case iggy.CodeOf(err) == iggy.LeaseLost:
			return errGroupActive()
		case err != nil:
			return err
		}
	}
	return nil
}

// ownersOfAll is owners for a move, which needs an owner for every target. While the group has no members
// but the caller's, a partition without one is on its way to them, and is waited for.
func (g *Group) ownersOfAll(ctx context.Context, state *group, targets []iggy.ConsumerOffset) (map[uint32]*member, func(), error) {
	const longestHandover = 5 * time.Second
	for giveUp := time.Now().Add(longestHandover); ; {
		owners, done, err := g.owners(ctx, state)
		if err != nil {
			return nil, nil, err
		}
		if !slices.ContainsFunc(targets, func(t iggy.ConsumerOffset) bool { return owners[t.Partition.ID] == nil }) {
			return owners, done, nil
		}
		done()
		info, err := g.seen.client.Group(ctx, g.ref)
		if err != nil {
			return nil, nil, err
		}
		own := state.countOf(g.seen.client.User())
		if own == 0 || int(info.MembersCount) > own || time.Now().After(giveUp) || !pause(ctx, retryPause) {
			return nil, nil, errGroupActive()
		}
	}
}

// countOf returns how many members a user has here.
func (g *group) countOf(user iggy.UserKey) (count int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, m := range g.members {
		if m.user == user {
			count++
		}
	}
	return count
}

// holds reports whether a member has a batch out. The caller holds g.mu.
func (g *group) holds(m *member) bool {
	for _, p := range g.partitions {
		if p.holder == m {
			return true
		}
	}
	return false
}

func (g *Group) moveOne(ctx context.Context, state *group, m *member, target *iggy.ConsumerOffset) error {
	state.mu.Lock()
	book := state.partition(target.Partition.ID)
	state.mu.Unlock()
	if err := book.busy.acquire(ctx); err != nil {
		return err
	}
	defer book.busy.release()
	err := m.Commit(ctx, g.ref.TopicRef, &target.Partition, backend.Checkpoint{Progress: target.Progress})
	if err == nil || iggy.InDoubt(err) {
		state.mu.Lock()
		defer state.mu.Unlock()
		book.reset(g.service.tick(), target.Progress)
		state.announce()
	}
	return err
}
