package backend

import (
	"context"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// Progress reads a single consumer's stored offset. p must have been read for this request.
func (c *Client) Progress(ctx context.Context, ref iggy.TopicRef, consumer iggy.Identifier, p *iggy.Partition) (iggy.Progress, error) {
	place := wire.Place{Consumer: iggy.Consumer{ID: consumer}, Topic: ref, Partition: p.ID}
	progress, err := c.progress(ctx, place, p)
	if err != nil || progress.Next != 1 {
		return progress, err
	}
	if v, err := c.version(ctx); err != nil || v > wire.V00 {
		return progress, err
	}
	// 0.0 answers 0 when nothing is stored too. Only where its next poll would start tells the two apart.
	next, found, err := c.peekAs(ctx, place, iggy.Start{Kind: iggy.AtNext})
	if found && next.Offset == 0 {
		return iggy.Progress{}, nil
	}
	return progress, err
}

func (c *Client) progress(ctx context.Context, place wire.Place, p *iggy.Partition) (iggy.Progress, error) {
	cmd := &wire.GetOffset{Place: place}
	switch err := c.do(ctx, onPlace(cmd, place)); {
	case iggy.CodeOf(err) == iggy.NotFound:
		return iggy.Progress{}, nil
	case err != nil:
		return iggy.Progress{}, err
	case p.End() == 0: // an offset in a partition that was never written is a deleted predecessor's, or a crash's remnant
		return iggy.Progress{}, nil
	}
	return iggy.StoredAt(cmd.Stored), nil
}

// SetProgress stores a single consumer's offset, or forgets it if progress has none.
func (c *Client) SetProgress(ctx context.Context, ref iggy.TopicRef, consumer iggy.Identifier, p *iggy.Partition, progress iggy.Progress) error {
	place := wire.Place{Consumer: iggy.Consumer{ID: consumer}, Topic: ref, Partition: p.ID}
	return c.pinpoint(ctx, partitionRef{ref, p.ID}, c.setProgress(ctx, place, nil, p, progress))
}

func (c *Client) setProgress(ctx context.Context, place wire.Place, member *Member, p *iggy.Partition, progress iggy.Progress) error {
	if err := c.CheckProgress(ctx, p, progress); err != nil {
		return err
	}
	offset, store := progress.Stored()
	r := onPlace(&wire.StoreOffset{Place: place, Offset: offset}, place)
	r.member = member
	if store {
		return c.do(ctx, r)
	}
	if err := c.backend.deletingOffset.acquire(ctx); err != nil {
		return err
	}
	defer c.backend.deletingOffset.release()
	r.cmd = &wire.DeleteOffset{Place: place}
	if err := c.do(context.WithoutCancel(ctx), r); iggy.StatusOf(err) != iggy.StatusOffsetNotFound {
		return err
	}
	return nil
}

// CheckProgress reports why progress cannot be stored for a partition, if it cannot.
// Some servers take an offset beyond the end, and then skip the messages that reach it.
func (c *Client) CheckProgress(ctx context.Context, p *iggy.Partition, progress iggy.Progress) error {
	switch {
	case progress.Next > 0 && p.End() == 0:
		return iggy.Errorf(iggy.InvalidOffset, "Partition %d has no messages yet, so no offset can be stored for it.", p.ID)
	case progress.Next > p.End():
		return iggy.Errorf(iggy.InvalidOffset, "Offset %d is beyond the newest message of partition %d, which is %d. Store the offset of the last message done.",
			progress.Next-1, p.ID, p.CurrentOffset)
	case progress.Next > 0:
		return nil
	}
	v, err := c.version(ctx)
	if v == wire.V00 {
		return errNotSupported(v, "cannot forget a stored offset. Use a new consumer or group to start over")
	}
	return err
}
