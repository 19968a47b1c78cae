package wire

import "iggy-gateway/internal/iggy"

func (c *coder) groupRef(g *iggy.GroupRef) {
	c.topicRef(&g.TopicRef)
	c.identifier(&g.Group)
}

// GetGroup reads a consumer group and its members.
type GetGroup struct {
	Group iggy.GroupRef
	Reply iggy.Group
}

var getGroup = define[GetGroup](Spec{Name: "get_group", Code: 600, Operation: opRead, emptyIsMissing: true})

// Spec implements Command.
func (*GetGroup) Spec() *Spec { return getGroup }

func (m *GetGroup) request(c *coder) { c.groupRef(&m.Group) }

func (m *GetGroup) reply(c *coder) {
	c.group(&m.Reply)
	toEnd(c, &m.Reply.Members, (*coder).member)
}

// GetGroups lists a topic's consumer groups.
type GetGroups struct {
	Topic iggy.TopicRef
	Reply []iggy.Group
}

var getGroups = define[GetGroups](Spec{Name: "get_groups", Code: 601, Operation: opRead})

// Spec implements Command.
func (*GetGroups) Spec() *Spec { return getGroups }

func (m *GetGroups) request(c *coder) { c.topicRef(&m.Topic) }

func (m *GetGroups) reply(c *coder) { toEnd(c, &m.Reply, (*coder).group) }

// CreateGroup adds a consumer group. Only 0.0 takes an ID, and it sends no Reply.
type CreateGroup struct {
	Topic iggy.TopicRef
	ID    uint32
	Name  string
	Reply iggy.Group
}

var createGroup = define[CreateGroup](Spec{Name: "create_group", Code: 602, Operation: 139})

// Spec implements Command.
func (*CreateGroup) Spec() *Spec { return createGroup }

func (m *CreateGroup) request(c *coder) {
	c.topicRef(&m.Topic)
	if c.v == V00 {
		c.u32(&m.ID)
	}
	c.name(&m.Name)
}

func (m *CreateGroup) reply(c *coder) {
	if c.v > V00 {
		c.group(&m.Reply)
	}
}

// DeleteGroup removes a consumer group.
type DeleteGroup struct {
	noReply
	Group iggy.GroupRef
}

var deleteGroup = define[DeleteGroup](Spec{Name: "delete_group", Code: 603, Operation: 140})

// Spec implements Command.
func (*DeleteGroup) Spec() *Spec { return deleteGroup }

func (m *DeleteGroup) request(c *coder) { c.groupRef(&m.Group) }

// JoinGroup makes this connection a member.
type JoinGroup struct {
	noReply
	Group iggy.GroupRef
}

var joinGroup = define[JoinGroup](Spec{Name: "join_group", Code: 604, Operation: 148})

// Spec implements Command.
func (*JoinGroup) Spec() *Spec { return joinGroup }

func (m *JoinGroup) request(c *coder) { c.groupRef(&m.Group) }

// LeaveGroup ends this connection's membership.
type LeaveGroup struct {
	noReply
	Group iggy.GroupRef
}

var leaveGroup = define[LeaveGroup](Spec{Name: "leave_group", Code: 605, Operation: 149})

// Spec implements Command.
func (*LeaveGroup) Spec() *Spec { return leaveGroup }

func (m *LeaveGroup) request(c *coder) { c.groupRef(&m.Group) }

// SyncGroup lists the partitions that the client in the header may poll. A non-member finds nothing.
type SyncGroup struct {
	Group      iggy.GroupRef
	Generation uint64
	Reply      []uint32
}

var syncGroup = define[SyncGroup](Spec{Name: "sync_group", Code: 606, Operation: opRead, since: V09, emptyIsMissing: true})

// Spec implements Command.
func (*SyncGroup) Spec() *Spec { return syncGroup }

func (m *SyncGroup) request(c *coder) { c.groupRef(&m.Group) }

func (m *SyncGroup) reply(c *coder) {
	c.u64(&m.Generation)
	counted(c, &m.Reply, (*coder).u32)
}
