package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"iggy-gateway/internal/iggy"
)

var (
	le = binary.LittleEndian
	be = binary.BigEndian
)

var errShort = errors.New("the bytes end in the middle of a field")

// A coder walks a layout. Encoding appends each field to buf; decoding takes each from its front.
// It keeps its first error and then decodes zeros, so that a layout checks nothing until its end.
type coder struct {
	v        Version
	decoding bool
	buf      []byte
	err      error
}

func (c *coder) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	if c.decoding {
		c.buf = nil
	}
}

func (c *coder) failf(format string, args ...any) { c.fail(fmt.Errorf(format, args...)) }

// take returns the next n bytes, or nil if there are fewer.
func (c *coder) take(n int) []byte {
	if n < 0 || n > len(c.buf) {
		c.fail(errShort)
		return nil
	}
	b := c.buf[:n:n]
	c.buf = c.buf[n:]
	return b
}

func (c *coder) u8(p *uint8) {
	if !c.decoding {
		c.buf = append(c.buf, *p)
	} else if b := c.take(1); b != nil {
		*p = b[0]
	}
}

func (c *coder) u16(p *uint16) {
	if !c.decoding {
		c.buf = le.AppendUint16(c.buf, *p)
	} else if b := c.take(2); b != nil {
		*p = le.Uint16(b)
	}
}

func (c *coder) u32(p *uint32) {
	if !c.decoding {
		c.buf = le.AppendUint32(c.buf, *p)
	} else if b := c.take(4); b != nil {
		*p = le.Uint32(b)
	}
}

func (c *coder) u64(p *uint64) {
	if !c.decoding {
		c.buf = le.AppendUint64(c.buf, *p)
	} else if b := c.take(8); b != nil {
		*p = le.Uint64(b)
	}
}

// set stores a decoded value. Encoding never writes to the value it encodes, which others may be reading.
func set[T any](c *coder, p *T, value T) {
	if c.decoding {
		*p = value
	}
}

func (c *coder) f32(p *float32) {
	bits := math.Float32bits(*p)
	c.u32(&bits)
	set(c, p, math.Float32frombits(bits))
}

// seconds is a u64 of seconds on the wire that the value holds as microseconds.
func (c *coder) seconds(micros *uint64) {
	s := *micros / 1e6
	c.u64(&s)
	set(c, micros, s*1e6)
}

// flag codes one boolean and returns it.
func (c *coder) flag(value bool) bool {
	var b uint8
	if value {
		b = 1
	}
	c.u8(&b)
	if b > 1 {
		c.failf("%d is not a boolean", b)
	}
	return b == 1
}

func (c *coder) flags(ps ...*bool) {
	for _, p := range ps {
		set(c, p, c.flag(*p))
	}
}

// fixed codes exactly len(p) bytes.
func (c *coder) fixed(p []byte) {
	if c.decoding {
		copy(p, c.take(len(p)))
	} else {
		c.buf = append(c.buf, p...)
	}
}

// skip passes over n bytes, and writes them as zeros.
func (c *coder) skip(n int) {
	if c.decoding {
		c.take(n)
	} else {
		c.buf = append(c.buf, make([]byte, n)...)
	}
}

// bytes8 is data after a one-byte length.
func (c *coder) bytes8(p *string) {
	if len(*p) > math.MaxUint8 && !c.decoding {
		c.failf("%d bytes do not fit a one-byte length", len(*p))
		return
	}
	n := uint8(len(*p))
	c.u8(&n)
	if c.decoding {
		*p = string(c.take(int(n)))
	} else {
		c.buf = append(c.buf, *p...)
	}
}

// text8 is UTF-8 after a one-byte length.
func (c *coder) text8(p *string) {
	c.bytes8(p)
	if !utf8.ValidString(*p) {
		c.failf("text is not UTF-8")
	}
}

// name is a text8 that is not empty. Every name in a request passes through here, because a 0.9 server
// commits some requests before it decodes them, and then cannot start again on that data.
func (c *coder) name(p *string) {
	c.text8(p)
	if *p == "" {
		c.failf("a name is empty")
	}
}

// bytes32 is data after a four-byte length. Decoded data points into the input.
func (c *coder) bytes32(p *[]byte) {
	n := uint32(len(*p))
	c.u32(&n)
	if c.decoding {
		*p = c.take(int(n))
	} else {
		c.buf = append(c.buf, *p...)
	}
}

func (c *coder) text32(p *string) {
	b := []byte(*p)
	c.bytes32(&b)
	set(c, p, string(b))
}

// sized wraps a layout in a four-byte length.
func (c *coder) sized(layout func()) {
	if !c.decoding {
		at := len(c.buf)
		c.skip(4)
		layout()
		le.PutUint32(c.buf[at:], uint32(len(c.buf)-at-4))
		return
	}
	var inner []byte
	c.bytes32(&inner)
	after := c.buf
	c.buf = inner
	layout()
	if c.err == nil {
		c.buf = after
	}
}

// repeated codes n items. Decoding stops at the first error, so a wild n allocates no more than the input could fill.
func repeated[T any](c *coder, items *[]T, n uint32, item func(*coder, *T)) {
	if !c.decoding {
		for i := range *items {
			item(c, &(*items)[i])
		}
		return
	}
	const smallestItem = 4
	if uint64(n) > uint64(len(c.buf)/smallestItem) {
		c.fail(errShort)
		return
	}
	*items = make([]T, 0, min(n, 1024))
	for ; n > 0 && c.err == nil; n-- {
		decodeOne(c, items, item)
	}
}

// counted codes a four-byte count and that many items.
func counted[T any](c *coder, items *[]T, item func(*coder, *T)) {
	n := uint32(len(*items))
	c.u32(&n)
	repeated(c, items, n, item)
}

// toEnd codes items until the bytes run out.
func toEnd[T any](c *coder, items *[]T, item func(*coder, *T)) {
	if !c.decoding {
		repeated(c, items, 0, item)
		return
	}
	*items = (*items)[:0]
	for len(c.buf) > 0 {
		decodeOne(c, items, item)
	}
}

// chained codes a true flag before each item and a false one after the last.
func chained[T any](c *coder, items *[]T, item func(*coder, *T)) {
	for i := 0; c.flag(!c.decoding && i < len(*items)); i++ {
		if c.decoding {
			decodeOne(c, items, item)
		} else {
			item(c, &(*items)[i])
		}
	}
}

// optional codes a flag, then the item if there is one.
func optional[T any](c *coder, p **T, item func(*coder, *T)) {
	if c.flag(*p != nil) {
		if c.decoding {
			*p = new(T)
		}
		item(c, *p)
	}
}

func decodeOne[T any](c *coder, items *[]T, item func(*coder, *T)) {
	var zero T
	*items = append(*items, zero)
	item(c, &(*items)[len(*items)-1])
}

const (
	numericIdentifier = 1
	namedIdentifier   = 2
)

func (c *coder) identifier(p *iggy.Identifier) {
	name, named := p.Name()
	kind := uint8(numericIdentifier)
	if named {
		kind = namedIdentifier
	}
	c.u8(&kind)
	switch kind {
	case numericIdentifier:
		number, _ := p.Number()
		c.width4()
		c.u32(&number)
		set(c, p, iggy.Number(number))
	case namedIdentifier:
		c.name(&name)
		if c.decoding && c.err == nil {
			*p, c.err = iggy.Name(name)
		}
	default:
		c.failf("%d is not a kind of identifier", kind)
	}
}

// width4 is the length byte before a u32.
func (c *coder) width4() {
	width := uint8(4)
	c.u8(&width)
	if width != 4 {
		c.failf("a number is %d bytes wide", width)
	}
}

func (c *coder) topicRef(p *iggy.TopicRef) {
	c.identifier(&p.Stream)
	c.identifier(&p.Topic)
}
