package translate

import (
	"math"

	"iggy-gateway/internal/iggy"
)

// Info describes the gateway.
type Info struct {
	Name    string `json:"name" example:"iggy-gateway"`
	Version string `json:"version" example:"v1.0.0"`
	// The protocol that Iggy speaks: 0.10, 0.9, 0.8 or 0.0. Null while it cannot be reached.
	Dialect *string `json:"dialect" extensions:"x-nullable" example:"0.9"`
	Links   Links   `json:"links"`
} // @name GatewayInfo

// Links are paths to start from.
type Links struct {
	Streams string `json:"streams" example:"/streams"`
	Console string `json:"console" example:"/console"`
	Docs    string `json:"docs" example:"/docs"`
	OpenAPI string `json:"openapi" example:"/openapi.json"`
	Metrics string `json:"metrics" example:"/metrics"`
	Ready   string `json:"ready" example:"/readyz"`
} // @name GatewayLinks

// Health answers a check that passed.
type Health struct {
	Status string `json:"status" example:"ok"`
} // @name Health

// Stats describe Iggy's process and what it holds. A figure that a server does not report is 0 or empty.
type Stats struct {
	ProcessID uint32 `json:"process_id" example:"28068"`
	// Percent of one core.
	CPUUsage float64 `json:"cpu_usage" example:"1.5"`
	// Percent of the machine.
	TotalCPUUsage        float64  `json:"total_cpu_usage" example:"12.5"`
	MemoryBytes          int64    `json:"memory_bytes" example:"89251840"`
	TotalMemoryBytes     int64    `json:"total_memory_bytes" example:"25273532416"`
	AvailableMemoryBytes int64    `json:"available_memory_bytes" example:"24248664064"`
	RunTime              Duration `json:"run_time" swaggertype:"string" example:"2h5m"`
	// Unix microseconds.
	StartedAt           int64  `json:"started_at" example:"1798169258000000"`
	ReadBytes           int64  `json:"read_bytes"`
	WrittenBytes        int64  `json:"written_bytes"`
	MessagesSizeBytes   int64  `json:"messages_size_bytes" example:"1661"`
	StreamsCount        uint32 `json:"streams_count" example:"1"`
	TopicsCount         uint32 `json:"topics_count" example:"1"`
	PartitionsCount     uint32 `json:"partitions_count" example:"3"`
	SegmentsCount       uint32 `json:"segments_count" example:"3"`
	MessagesCount       int64  `json:"messages_count" example:"6"`
	ClientsCount        uint32 `json:"clients_count" example:"2"`
	ConsumerGroupsCount uint32 `json:"consumer_groups_count" example:"1"`
	Hostname            string `json:"hostname" example:"iggy-1"`
	OSName              string `json:"os_name" example:"Debian GNU/Linux"`
	OSVersion           string `json:"os_version"`
	KernelVersion       string `json:"kernel_version"`
	ServerVersion       string `json:"server_version" example:"0.9.0"`
	ThreadsCount        uint32 `json:"threads_count"`
	FreeDiskBytes       int64  `json:"free_disk_bytes"`
	TotalDiskBytes      int64  `json:"total_disk_bytes"`
} // @name Stats

// NewStats translates statistics.
func NewStats(s *iggy.Stats) Stats {
	percent := func(f float32) float64 {
		if value := float64(f); !math.IsNaN(value) && !math.IsInf(value, 0) {
			return math.Round(value*100) / 100
		}
		return 0
	}
	return Stats{
		ProcessID: s.ProcessID, CPUUsage: percent(s.CPU), TotalCPUUsage: percent(s.TotalCPU),
		MemoryBytes: safe(s.Memory), TotalMemoryBytes: safe(s.TotalMemory), AvailableMemoryBytes: safe(s.AvailableMemory),
		RunTime: Duration(s.RunTime), StartedAt: safe(s.StartTime),
		ReadBytes: safe(s.ReadBytes), WrittenBytes: safe(s.WrittenBytes), MessagesSizeBytes: safe(s.MessagesSize),
		StreamsCount: s.Streams, TopicsCount: s.Topics, PartitionsCount: s.Partitions, SegmentsCount: s.Segments,
		MessagesCount: safe(s.Messages), ClientsCount: s.Clients, ConsumerGroupsCount: s.Groups,
		Hostname: s.Hostname, OSName: s.OS, OSVersion: s.OSVersion, KernelVersion: s.Kernel, ServerVersion: s.Version,
		ThreadsCount: s.Threads, FreeDiskBytes: safe(s.FreeDisk), TotalDiskBytes: safe(s.TotalDisk),
	}
}

// ConnectedClient is a connection to Iggy.
type ConnectedClient struct {
	ID uint32 `json:"id" example:"3"`
	// Null before it has logged in.
	UserID *uint32 `json:"user_id" extensions:"x-nullable" example:"0"`
	// One of tcp, quic, http and websocket.
	Transport           string `json:"transport" example:"tcp"`
	Address             string `json:"address" example:"127.0.0.1:40126"`
	ConsumerGroupsCount uint32 `json:"consumer_groups_count" example:"1"`
} // @name ConnectedClient

// ConnectedClientDetails is a connection with the groups that it has joined.
type ConnectedClientDetails struct {
	ConnectedClient
	ConsumerGroups []Membership `json:"consumer_groups"`
} // @name ConnectedClientDetails

// Membership names a joined group.
type Membership struct {
	StreamID uint32 `json:"stream_id" example:"0"`
	TopicID  uint32 `json:"topic_id" example:"0"`
	GroupID  uint32 `json:"group_id" example:"0"`
} // @name Membership

func nameOf(value uint8, names ...string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return "unknown"
}

// NewClient translates a connection.
func NewClient(c *iggy.Client) ConnectedClient {
	client := ConnectedClient{
		ID: c.ID, Transport: nameOf(c.Transport, "unknown", "tcp", "quic", "http", "websocket"), Address: c.Address, ConsumerGroupsCount: c.GroupsCount,
	}
	if c.UserID != iggy.NoUser {
		client.UserID = &c.UserID
	}
	return client
}

// NewClients translates a list.
func NewClients(clients []iggy.Client) []ConnectedClient { return mapped(clients, NewClient) }

// NewClientDetails translates a connection with its groups.
func NewClientDetails(c *iggy.Client) ConnectedClientDetails {
	return ConnectedClientDetails{NewClient(c), mapped(c.Groups, func(m *iggy.Membership) Membership { return Membership{m.Stream, m.Topic, m.Group} })}
}

// Cluster lists Iggy's nodes. A single server is a cluster of one.
type Cluster struct {
	Name  string        `json:"name" example:"single-node"`
	Nodes []ClusterNode `json:"nodes"`
} // @name Cluster

// ClusterNode is one server. A port of 0 is switched off.
type ClusterNode struct {
	Name          string `json:"name" example:"iggy-node"`
	Host          string `json:"host" example:"127.0.0.1"`
	TCPPort       int32  `json:"tcp_port" format:"int32" example:"8090"`
	QUICPort      int32  `json:"quic_port" format:"int32"`
	HTTPPort      int32  `json:"http_port" format:"int32"`
	WebSocketPort int32  `json:"websocket_port" format:"int32"`
	// Either leader or follower.
	Role string `json:"role" example:"leader"`
	// One of healthy, starting, stopping, unreachable, maintenance and unknown.
	Status string `json:"status" example:"healthy"`
} // @name ClusterNode

// NewCluster translates a cluster.
func NewCluster(c *iggy.Cluster) Cluster {
	return Cluster{c.Name, mapped(c.Nodes, func(n *iggy.Node) ClusterNode {
		return ClusterNode{
			n.Name, n.Host, int32(n.TCP), int32(n.QUIC), int32(n.HTTP), int32(n.WebSocket),
			nameOf(n.Role, "leader", "follower"), nameOf(n.Status, "healthy", "starting", "stopping", "unreachable", "maintenance"),
		}
	})}
}
