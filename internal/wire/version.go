// Package wire turns protocol values into bytes and back. Every difference in layout between dialects lives here.
//
// A layout is written once, as a list of fields on a coder that runs in either direction. The gateway encodes
// requests and decodes replies with it; the sandbox does the reverse.
package wire

import "fmt"

// Version is a generation of the wire format.
type Version uint8

// Versions in order of age.
const (
	V00 Version = iota + 1
	V07
	V08
	V09
	V010
)

// Dialect returns the public name of the version. 0.7 and 0.8 differ so little that they share one.
func (v Version) Dialect() string {
	return [...]string{"", "0.0", "0.8", "0.8", "0.9", "0.10"}[v]
}

// Numbered reports whether frames have the 256-byte header with request numbers.
func (v Version) Numbered() bool { return v >= V09 }

// FirstPartition returns the id of a topic's first partition.
func (v Version) FirstPartition() uint32 {
	if v == V00 {
		return 1
	}
	return 0
}

// Protocol is the version number that a login announces from 0.9 on.
type Protocol uint32

// The protocols of the 0.9 and 0.10 servers.
const (
	Protocol09  Protocol = 11 << 10
	Protocol010 Protocol = 12<<10 | 2
)

// Protocol returns what a login in this version announces.
func (v Version) Protocol() Protocol {
	if v == V010 {
		return Protocol010
	}
	return Protocol09
}

func (p Protocol) String() string {
	return fmt.Sprintf("%d.%d.%d", uint32(p>>20), uint32(p>>10&1023), uint32(p&1023))
}
