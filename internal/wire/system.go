package wire

import "iggy-gateway/internal/iggy"

// GetStats reads the server's statistics.
type GetStats struct {
	noRequest
	Reply iggy.Stats
}

var getStats = define[GetStats](Spec{Name: "get_stats", Code: 10, Operation: opRead})

// Spec implements Command.
func (*GetStats) Spec() *Spec { return getStats }

func (m *GetStats) reply(c *coder) { c.stats(&m.Reply) }

// GetConfig fetches the server's configuration as a ZIP archive of one file.
type GetConfig struct {
	Reply []byte
}

var getConfig = define[GetConfig](Spec{Name: "get_config", Code: 11, Operation: opRead, since: V07, until: V08})

// Spec implements Command.
func (*GetConfig) Spec() *Spec { return getConfig }

func (m *GetConfig) request(c *coder) {
	const uncompressed, parts, configuration = 1, 1, 6 // the command is a snapshot, of which this is one part
	c.fixed([]byte{uncompressed, parts, configuration})
}

func (m *GetConfig) reply(c *coder) {
	set(c, &m.Reply, make([]byte, len(c.buf)))
	c.fixed(m.Reply)
}

// GetCluster lists the nodes.
type GetCluster struct {
	noRequest
	Reply iggy.Cluster
}

var getCluster = define[GetCluster](Spec{Name: "get_cluster", Code: 12, Operation: opRead, since: V07})

// Spec implements Command.
func (*GetCluster) Spec() *Spec { return getCluster }

func (m *GetCluster) reply(c *coder) {
	c.text32(&m.Reply.Name)
	counted(c, &m.Reply.Nodes, (*coder).node)
}

// OptionInfo describes an option key that the server knows.
type OptionInfo struct {
	Key         string
	Kind        iggy.FieldKind
	Flags       uint8
	Default     []byte
	Description string
}

// DescribeOptions lists the option keys of topics.
type DescribeOptions struct {
	Reply []OptionInfo
}

var describeOptions = define[DescribeOptions](Spec{Name: "describe_options", Code: 13, Operation: opRead, since: V09})

// Spec implements Command.
func (*DescribeOptions) Spec() *Spec { return describeOptions }

func (m *DescribeOptions) request(c *coder) {
	scope := uint8(scopeTopic)
	c.u8(&scope)
}

func (m *DescribeOptions) reply(c *coder) {
	counted(c, &m.Reply, func(c *coder, o *OptionInfo) {
		c.name(&o.Key)
		c.u8((*uint8)(&o.Kind))
		if c.v >= V010 {
			c.u8(&o.Flags)
		}
		c.bytes32(&o.Default)
		set(c, &o.Default, append([]byte(nil), o.Default...))
		c.text32(&o.Description)
	})
}

// GetClient reads one connection.
type GetClient struct {
	ID    uint32
	Reply iggy.Client
}

var getClient = define[GetClient](Spec{Name: "get_client", Code: 21, Operation: opRead, emptyIsMissing: true})

// Spec implements Command.
func (*GetClient) Spec() *Spec { return getClient }

func (m *GetClient) request(c *coder) { c.u32(&m.ID) }

func (m *GetClient) reply(c *coder) {
	c.client(&m.Reply)
	repeated(c, &m.Reply.Groups, m.Reply.GroupsCount, func(c *coder, g *iggy.Membership) {
		c.u32(&g.Stream)
		c.u32(&g.Topic)
		c.u32(&g.Group)
	})
}

// GetClients lists this node's connections.
type GetClients struct {
	noRequest
	Reply []iggy.Client
}

var getClients = define[GetClients](Spec{Name: "get_clients", Code: 22, Operation: opRead})

// Spec implements Command.
func (*GetClients) Spec() *Spec { return getClients }

func (m *GetClients) reply(c *coder) { toEnd(c, &m.Reply, (*coder).client) }
