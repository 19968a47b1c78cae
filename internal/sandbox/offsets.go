package sandbox

import (
	"cmp"
	"slices"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

func (c *conn) applyOffset(cmd wire.Command) bool {
	switch m := cmd.(type) {
	case *wire.GetOffset:
		defer c.emptyIfMissing()
		p, who := c.place(m.Place, false)
		served := p.served()
		stored, ok := served.offsets[who]
		refuseIf(!ok && c.model.Version > wire.V00, iggy.StatusNotFound)
		m.Partition, m.Current, m.Stored = p.id, served.current(), stored
	case *wire.StoreOffset:
		defer c.vagueIfMissing()
		p, who := c.place(m.Place, true)
		c.writeTo(p, m, who.group, func() {
			beyond := m.Offset >= p.next
			fatalIf(beyond && c.model.Version <= wire.V07 && (p.next == 0 || c.model.Version == wire.V07), "an offset beyond the end is stored, and the messages that reach it are skipped")
			refuseIf(beyond, iggy.StatusInvalidOffset)
			p.storeOffset(who, m.Offset)
		})
	case *wire.DeleteOffset:
		defer c.vagueIfMissing()
		p, who := c.place(m.Place, true)
		c.writeTo(p, m, who.group, func() {
			_, ok := p.offsets[who]
			refuseIf(!ok, iggy.StatusOffsetNotFound)
			delete(p.offsets, who)
		})
	case *wire.GetOffsetRoute:
		c.place(m.Place, false)
		m.Identity = wire.Identity{Client: c.session.client, Session: c.session.number, MetadataOp: c.commit}
		m.Primary = c.nodes()[c.primary]
	default:
		return false
	}
	return true
}

// place finds the partition and the consumer of an offset command.
func (c *conn) place(place wire.Place, write bool) (*partition, consumerKey) {
	t, r := c.topic(place.Topic)
	need(r.poll)
	if !place.Consumer.Group {
		return c.partition(t, place.Partition), consumerOf(place)
	}
	g := c.groupOfPlace(t, place)
	m := g.member(cmp.Or(c.attached, c.session))
	switch v := c.model.Version; {
	case v == wire.V00: // the command goes to the partition that was polled last, whichever it names
		refuseIf(m == nil, iggy.StatusNotMember)
		return c.partition(t, m.current), g.key()
	case !write:
	case v.Numbered():
		c.mustLead(c.primary)
		refuseIf(m == nil || !slices.Contains(g.installed(m), place.Partition), iggy.StatusNotOwner)
	default:
		refuseIf(m == nil, iggy.StatusNotMember)
		refuseIf(!slices.Contains(m.partitions, place.Partition), iggy.StatusNotResolved)
	}
	return c.partition(t, place.Partition), g.key()
}
