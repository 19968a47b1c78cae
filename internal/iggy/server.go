package iggy

import "math"

// Stats describe the server's process and what it holds.
type Stats struct {
	ProcessID                                     uint32
	CPU, TotalCPU                                 float32
	Memory, TotalMemory, AvailableMemory          uint64
	RunTime, StartTime                            uint64 // microseconds
	ReadBytes, WrittenBytes, MessagesSize         uint64
	Streams, Topics, Partitions, Segments         uint32
	Messages                                      uint64
	Clients, Groups                               uint32
	Hostname, OS, OSVersion, Kernel, Version      string
	Semver, Threads                               uint32
	FreeDisk, TotalDisk, OpenFiles, OpenFileLimit uint64
}

// NoUser is the UserID of a client that has not logged in.
const NoUser uint32 = math.MaxUint32

// Client is a connection as the server sees it.
type Client struct {
	ID          uint32
	UserID      uint32
	Transport   uint8 // 1 TCP, 2 QUIC, 3 HTTP, 4 WebSocket
	Address     string
	GroupsCount uint32
	Groups      []Membership
}

// Membership names a group that a client has joined.
type Membership struct{ Stream, Topic, Group uint32 }

// Cluster lists the configured nodes.
type Cluster struct {
	Name  string
	Nodes []Node
}

// Node is one server of a cluster. A port of 0 is switched off.
type Node struct {
	Replica                    uint8
	Name, Host                 string
	TCP, QUIC, HTTP, WebSocket uint16
	Role                       uint8 // 0 leader, 1 follower
	Status                     uint8 // 0 healthy, 1 starting, 2 stopping, 3 unreachable, 4 maintenance
}
