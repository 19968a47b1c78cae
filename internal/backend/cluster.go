package backend

import (
	"net"
	"slices"
	"strconv"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// partitionRef is a partition as a caller spelled it.
type partitionRef struct {
	topic     iggy.TopicRef
	partition uint32
}

// route is where a partition's commands last worked. It is only a hint: a wrong node says so,
// and so does a 0.10 server that is shown the context of a partition that has since been replaced.
type route struct {
	node    *node
	context wire.Context
}

// cluster knows the nodes, and which of them to try first. A single server is a cluster of one.
type cluster struct {
	routes *lru.Cache[partitionRef, route]

	mu        sync.RWMutex
	seeds     []*node
	nodes     []*node // the seeds, and those that they named
	leader    *node
	byReplica map[uint8]*node
}

func newCluster(addresses []string) *cluster {
	const rememberedRoutes = 16384
	c := &cluster{routes: newCache[partitionRef, route](rememberedRoutes)}
	for _, address := range addresses {
		c.seeds = append(c.seeds, newNode(address))
	}
	c.nodes, c.leader = c.seeds, c.seeds[0]
	return c
}

func newCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, err := lru.New[K, V](size)
	if err != nil {
		panic(err) // only for a size below 1
	}
	return cache
}

func (c *cluster) all() []*node {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.nodes
}

func (c *cluster) size() int { return len(c.all()) }

func (c *cluster) currentLeader() *node {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.leader
}

func (c *cluster) setLeader(n *node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leader = n
}

// after returns the node to try when n will not do.
func (c *cluster) after(n *node) *node {
	nodes := c.all()
	return nodes[(slices.Index(nodes, n)+1)%len(nodes)]
}

// replica returns the node with a 0.10 replica id, or else fallback.
func (c *cluster) replica(id uint8, fallback *node) *node {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if n, ok := c.byReplica[id]; ok {
		return n
	}
	return fallback
}

// learn takes in the roster that a node gave.
func (c *cluster) learn(roster iggy.Cluster) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.nodes
	c.nodes, c.byReplica = slices.Clone(c.seeds), map[uint8]*node{}
	if len(roster.Nodes) < 2 { // a lone server names its listen address, which may be a wildcard
		roster.Nodes = nil
	}
	for _, member := range roster.Nodes {
		n := newNode(net.JoinHostPort(member.Host, strconv.Itoa(int(member.TCP))))
		if i := slices.IndexFunc(known, func(k *node) bool { return k.address == n.address }); i >= 0 {
			n = known[i]
		}
		if !slices.Contains(c.nodes, n) {
			c.nodes = append(c.nodes, n)
		}
		c.byReplica[member.Replica] = n
		if member.Role == 0 {
			c.leader = n
		}
	}
	if !slices.Contains(c.nodes, c.leader) {
		c.leader = c.nodes[0]
	}
}
