package group

import (
	"context"
	"slices"
	"time"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wait"
)

// owners maps partitions to those of the caller's members that own them, which stay in use until done is called.
func (g *Group) owners(ctx context.Context, dispatch *dispatcher) (owners map[uint32]*member, done func(), err error) {
	members := dispatch.use(g.seen.Client.User(), g.ref.TopicRef, func(*member) bool { return true })
	owners = map[uint32]*member{}
	for _, m := range members {
		assigned, err := m.Assigned(ctx, g.ref.TopicRef)
		if err != nil {
			dispatch.done(members...)
			return nil, nil, err
		}
		for _, p := range assigned.Partitions {
			owners[p] = m
		}
	}
	return owners, func() { dispatch.done(members...) }, nil
}

// Offsets returns the group's place in every partition, or in only one. It never joins,
// so where only an owner can read an offset it leaves out what the caller's members do not own.
func (g *Group) Offsets(ctx context.Context, only *uint32) ([]iggy.ConsumerOffset, error) {
	partitions, err := g.partitions(ctx, only)
	if err != nil {
		return nil, err
	}
	// By number, as members name the group, so that what the backend remembers of their offsets applies.
	ref := iggy.GroupRef{TopicRef: g.ref.TopicRef, Group: iggy.Number(g.Key.ID)}
	var owners map[uint32]*member
	offsets := make([]iggy.ConsumerOffset, 0, len(partitions))
	for _, p := range partitions {
		progress, readable, err := g.seen.Client.GroupProgress(ctx, ref, &p)
		if !readable && err == nil {
			if owners == nil {
				var done func()
				if owners, done, err = g.owners(ctx, g.dispatcher()); err != nil {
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
		return g.seen.Topic.Partitions, err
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
func (g *Group) Seek(ctx context.Context, start feed.Start) ([]iggy.ConsumerOffset, error) {
	if err := g.learnEnds(ctx); err != nil {
		return nil, err
	}
	var targets, moves []iggy.ConsumerOffset
	for _, p := range g.seen.Topic.Partitions {
		next, err := start.Resolve(ctx, g.seen, &p)
		if err != nil {
			return nil, err
		}
		target := iggy.ConsumerOffset{Partition: p, Progress: iggy.Progress{Next: next}}
		targets = append(targets, target)
		if p.End() > 0 || start.Kind == feed.Oldest {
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
		if err := g.seen.Client.CheckProgress(ctx, &targets[i].Partition, targets[i].Progress); err != nil {
			return err
		}
	}
	dispatch := g.dispatcher()
	if g.sweep(ctx, dispatch) {
		var err error
		if g.info, err = g.seen.Client.Group(ctx, g.ref); err != nil {
			return err
		}
	}
	if g.info.MembersCount == 0 && len(targets) > 0 {
		// Join for the moment, unless workers begin to use the member meanwhile.
		m, err := g.member(ctx, dispatch, "")
		if err != nil {
			return err
		}
		defer func() {
			dispatch.done(m)
			<-g.service.dismiss(dispatch, func(other *member) bool { return other == m && m.requests == 0 && !dispatch.holds(m) })
		}()
	}
	owners, done, err := g.ownersOfAll(ctx, dispatch, targets)
	if err != nil {
		return err
	}
	defer done()
	for i := range targets {
		switch err := g.moveOne(context.WithoutCancel(ctx), dispatch, owners[targets[i].Partition.ID], &targets[i]); {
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
func (g *Group) ownersOfAll(ctx context.Context, dispatch *dispatcher, targets []iggy.ConsumerOffset) (map[uint32]*member, func(), error) {
	const longestHandover = 5 * time.Second
	for giveUp := time.Now().Add(longestHandover); ; {
		owners, done, err := g.owners(ctx, dispatch)
		if err != nil {
			return nil, nil, err
		}
		if !slices.ContainsFunc(targets, func(t iggy.ConsumerOffset) bool { return owners[t.Partition.ID] == nil }) {
			return owners, done, nil
		}
		done()
		info, err := g.seen.Client.Group(ctx, g.ref)
		if err != nil {
			return nil, nil, err
		}
		own := dispatch.countOf(g.seen.Client.User())
		if own == 0 || int(info.MembersCount) > own || time.Now().After(giveUp) || wait.Sleep(ctx, feed.RetryPause) != nil {
			return nil, nil, errGroupActive()
		}
	}
}

// countOf returns how many members a user has here.
func (g *dispatcher) countOf(user iggy.UserKey) (count int) {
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
func (g *dispatcher) holds(m *member) bool {
	for _, p := range g.partitions {
		if p.holder == m {
			return true
		}
	}
	return false
}

func (g *Group) moveOne(ctx context.Context, dispatch *dispatcher, m *member, target *iggy.ConsumerOffset) error {
	dispatch.mu.Lock()
	book := dispatch.partition(target.Partition.ID)
	dispatch.mu.Unlock()
	if err := book.busy.Acquire(ctx); err != nil {
		return err
	}
	defer book.busy.Release()
	err := m.Commit(ctx, g.ref.TopicRef, &target.Partition, backend.Checkpoint{Progress: target.Progress})
	if err == nil || iggy.InDoubt(err) {
		dispatch.mu.Lock()
		defer dispatch.mu.Unlock()
		book.reset(g.service.tick(), target.Progress)
		dispatch.announce()
	}
	return err
}
