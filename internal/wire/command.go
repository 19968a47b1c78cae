package wire

import (
	"slices"
	"strings"

	"iggy-gateway/internal/iggy"
)

// A Command holds the arguments of one request and, after DecodeReply, what the server answered.
type Command interface {
	Spec() *Spec
	request(*coder)
	reply(*coder)
}

// Spec is what the protocol fixes about a command.
type Spec struct {
	Name string
	// Code selects the command before 0.9, and selects a read from then on.
	Code uint32
	// Operation selects a write from 0.9 on.
	Operation uint8
	// since and until bound the versions that have the command; 0 is no bound.
	since, until Version
	// emptyIsMissing marks the reads that answer "not found" with an empty success.
	emptyIsMissing bool
	// shortest is the body size below which 0.0 and 0.7 close the connection.
	shortest int
	make     func() Command
}

// The operations that are not commands on a resource.
const (
	opLogin  = 1
	opRead   = 2
	opLogout = 3
	// opUpdate replaces the three update operations on 0.10.
	opUpdate         = 150
	opFirstPartition = 160
)

// Class groups commands by how they are ordered, routed and repeated.
type Class uint8

// The classes.
const (
	Read Class = iota
	MetadataWrite
	PartitionWrite
)

// Class returns the command's class. Logins and logouts are metadata writes.
func (s *Spec) Class() Class {
	switch {
	case s.Operation == opRead:
		return Read
	case s.Operation >= opFirstPartition:
		return PartitionWrite
	default:
		return MetadataWrite
	}
}

// In reports whether version v has the command.
func (s *Spec) In(v Version) bool { return v >= s.since && (s.until == 0 || v <= s.until) }

func (s *Spec) operation(v Version) uint8 {
	if v >= V010 && (s == updateStream || s == updateTopic || s == updateUser) {
		return opUpdate
	}
	return s.Operation
}

// hasResult reports whether a numbered reply to the command begins with a result section.
func (s *Spec) hasResult() bool { return s.Class() != Read && s != logout && s != send }

// specs lists every command, for the sandbox to find one by its code.
var specs []*Spec

func define[T any, P interface {
	*T
	Command
}](s Spec,
) *Spec {
	s.make = func() Command { return P(new(T)) }
	specs = append(specs, &s)
	return &s
}

// noRequest and noReply are embedded by commands with an empty body.
type (
	noRequest struct{}
	noReply   struct{}
)

func (noRequest) request(*coder) {}
func (noReply) reply(*coder)     {}

// Context pins a request on 0.10 to one life of a partition and one owner of it.
type Context struct {
	Incarnation     uint64
	OwnerGeneration uint64
	MetadataOp      uint64
}

func (c *coder) context(x *Context) {
	c.u64(&x.Incarnation)
	c.u64(&x.OwnerGeneration)
	c.u64(&x.MetadataOp)
}

// Place addresses a consumer's position in a partition.
type Place struct {
	Consumer  iggy.Consumer
	Topic     iggy.TopicRef
	Partition uint32
}

func (c *coder) consumer(p *iggy.Consumer) {
	kind := uint8(1)
	if p.Group {
		kind = 2
	}
	c.u8(&kind)
	if kind != 1 && kind != 2 {
		c.failf("%d is not a kind of consumer", kind)
	}
	set(c, &p.Group, kind == 2)
	c.identifier(&p.ID)
}

func (c *coder) place(p *Place) {
	c.consumer(&p.Consumer)
	c.topicRef(&p.Topic)
	if c.v > V00 {
		c.flag(true) // the gateway always names the partition
	}
	c.u32(&p.Partition)
}

// The scopes of 0.10's update and of DescribeOptions.
const (
	scopeTopic = iota + 1
	scopeStream
	scopeUser
)

// patch is 0.10's one update command: a target, no keys to reset, and the options to set, in the SDK's order.
func (c *coder) patch(scope uint8, target func(), options *[]iggy.Field) {
	c.u8(&scope)
	target()
	var resets uint8
	c.u8(&resets)
	for range resets {
		var key string
		c.name(&key)
	}
	if !c.decoding {
		options = new(slices.SortedStableFunc(slices.Values(*options), func(a, b iggy.Field) int { return strings.Compare(a.Key, b.Key) }))
	}
	c.options(options)
}

// takeText removes a string option from fields and returns its value.
func takeText(fields *[]iggy.Field, key string) string {
	for i, f := range *fields {
		if f.Key == key {
			*fields = append((*fields)[:i], (*fields)[i+1:]...)
			return string(f.Value)
		}
	}
	return ""
}

// withText puts a string option before fields, unless its value is empty.
func withText(key, value string, fields []iggy.Field) []iggy.Field {
	if value == "" {
		return fields
	}
	return append([]iggy.Field{iggy.StringField(key, value)}, fields...)
}
