package sandbox

import (
	"archive/zip"
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

func (c *conn) applySystem(cmd wire.Command) bool {
	switch m := cmd.(type) {
	case *wire.GetStats:
		need(c.rightsIn(nil, nil).ReadServers)
		m.Reply = c.stats()
	case *wire.GetClients:
		need(c.rightsIn(nil, nil).ReadServers)
		for other := range c.conns {
			m.Reply = append(m.Reply, other.record())
		}
	case *wire.GetClient:
		fatalIf(m.ID == 0 && c.model.Version <= wire.V07, "client 0 is asked for")
		need(c.rightsIn(nil, nil).ReadServers)
		for other := range c.conns {
			if other.id == m.ID {
				m.Reply = other.record()
				return true
			}
		}
		refuseIf(c.model.Version == wire.V00, iggy.StatusClientNotFound)
		panic(empty{})
	case *wire.GetCluster:
		m.Reply = iggy.Cluster{Name: "sandbox", Nodes: c.nodes()}
	case *wire.DescribeOptions:
		for _, o := range c.model.options() {
			info := wire.OptionInfo{Key: o.key, Kind: o.kind, Default: o.byDefault().Value}
			if o.updatable {
				info.Flags = 3 // and resettable
			}
			m.Reply = append(m.Reply, info)
		}
	case *wire.GetConfig:
		var archive bytes.Buffer
		files := zip.NewWriter(&archive)
		file, _ := files.Create("server_config.txt") // writes to memory do not fail
		_, _ = fmt.Fprintf(file, "[system.message_deduplication]\nenabled = %t\n", c.cfg.Deduplicate)
		_ = files.Close()
		m.Reply = archive.Bytes()
	default:
		return false
	}
	return true
}

func (s *Server) nodes() []iggy.Node {
	var nodes []iggy.Node
	for i, address := range s.cfg.Addresses {
		at := netip.MustParseAddrPort(address)
		node := iggy.Node{Replica: uint8(i), Name: fmt.Sprint("sandbox-", i), Host: at.Addr().String(), TCP: at.Port(), Role: 1}
		if i == s.leader {
			node.Role = 0
		}
		nodes = append(nodes, node)
	}
	return nodes
}

func (c *conn) record() iggy.Client {
	record := iggy.Client{ID: c.id, UserID: iggy.NoUser, Transport: 1, Address: c.socket.RemoteAddr().String()}
	if c.session == nil {
		return record
	}
	record.UserID = c.session.user
	c.eachGroup(func(t *topic, g *group) {
		if g.member(c.session) != nil {
			record.Groups = append(record.Groups, iggy.Membership{Stream: t.stream.ID, Topic: t.ID, Group: g.id})
			record.GroupsCount++
		}
	})
	return record
}

func (s *Server) stats() iggy.Stats {
	stats := iggy.Stats{
		ProcessID: uint32(os.Getpid()), StartTime: uint64(s.started.Truncate(time.Second).UnixMicro()), RunTime: uint64(time.Since(s.started).Microseconds()),
		Streams: uint32(len(s.streams.byID)), Clients: uint32(len(s.conns)), Hostname: "sandbox", OS: runtime.GOOS, Version: s.model.release,
	}
	s.eachTopic(func(t *topic) {
		stats.Topics++
		stats.Groups += uint32(len(t.groups.byID))
		for _, p := range t.record().Partitions {
			stats.Partitions++
			stats.Segments += p.Segments
			stats.Messages += p.Messages
			stats.MessagesSize += p.Size
		}
	})
	return stats
}
