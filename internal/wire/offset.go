package wire

import "iggy-gateway/internal/iggy"

// replicated asks the server to answer an offset write only once a quorum has it.
func (c *coder) replicated() {
	if c.v >= V09 {
		c.flag(true)
	}
}

// GetOffset reads a stored offset. With none, 0.0 answers 0 and later versions find nothing.
type GetOffset struct {
	Place           Place
	Partition       uint32
	Current, Stored uint64
}

var getOffset = define[GetOffset](Spec{Name: "get_offset", Code: 120, Operation: opRead, emptyIsMissing: true, shortest: 16})

// Spec implements Command.
func (*GetOffset) Spec() *Spec { return getOffset }

func (m *GetOffset) request(c *coder) { c.place(&m.Place) }

func (m *GetOffset) reply(c *coder) {
	c.u32(&m.Partition)
	c.u64(&m.Current)
	c.u64(&m.Stored)
}

// StoreOffset sets a stored offset, upwards or downwards.
type StoreOffset struct {
	noReply
	Place  Place
	Offset uint64
}

var storeOffset = define[StoreOffset](Spec{Name: "store_offset", Code: 121, Operation: 161, shortest: 24})

// Spec implements Command.
func (*StoreOffset) Spec() *Spec { return storeOffset }

func (m *StoreOffset) request(c *coder) {
	c.place(&m.Place)
	c.u64(&m.Offset)
	c.replicated()
}

// DeleteOffset forgets a stored offset.
type DeleteOffset struct {
	noReply
	Place Place
}

var deleteOffset = define[DeleteOffset](Spec{Name: "delete_offset", Code: 122, Operation: 162, since: V07, shortest: 16})

// Spec implements Command.
func (*DeleteOffset) Spec() *Spec { return deleteOffset }

func (m *DeleteOffset) request(c *coder) {
	c.place(&m.Place)
	c.replicated()
}

// GetOffsetRoute names a group member's session and the node that takes its offset writes.
// The 0.9.0 release has it; its pre-releases do not.
type GetOffsetRoute struct {
	Place    Place
	Identity Identity
	Primary  iggy.Node
}

var getOffsetRoute = define[GetOffsetRoute](Spec{Name: "get_offset_route", Code: 123, Operation: opRead, since: V09, until: V09})

// Spec implements Command.
func (*GetOffsetRoute) Spec() *Spec { return getOffsetRoute }

func (m *GetOffsetRoute) request(c *coder) { c.place(&m.Place) }

func (m *GetOffsetRoute) reply(c *coder) {
	c.identity(&m.Identity)
	c.node(&m.Primary)
}
