// Package buffer recycles byte slices and bounds the memory that bodies and replies hold.
package buffer

import (
	"math/bits"
	"sync"
)

// Pooled sizes are the powers of two from 1 KiB to 4 MiB. Larger buffers are rare and left to the collector.
const (
	smallestShift = 10
	largestShift  = 22
)

var pools [largestShift - smallestShift + 1]sync.Pool

// Buffer is a recyclable slice.
type Buffer struct{ B []byte }

// Get returns an empty Buffer with room for size bytes.
func Get(size int) *Buffer {
	shift := max(bits.Len(uint(max(size, 1)-1)), smallestShift)
	if shift > largestShift {
		return &Buffer{make([]byte, 0, size)}
	}
	if b, ok := pools[shift-smallestShift].Get().(*Buffer); ok {
		return b
	}
	return &Buffer{make([]byte, 0, 1<<shift)}
}

// SizeFor returns the capacity that Grow gives a full Buffer of have bytes for n more.
func SizeFor(have, n int) int {
	size := have + max(n, have/2)
	if size > 1<<largestShift {
		return size
	}
	return 1 << max(bits.Len(uint(max(size, 1)-1)), smallestShift)
}

// Grow makes room for n more bytes.
func (b *Buffer) Grow(n int) {
	if cap(b.B)-len(b.B) >= n {
		return
	}
	larger := Get(SizeFor(len(b.B), n))
	larger.B = append(larger.B, b.B...)
	b.B, larger.B = larger.B, b.B
	larger.Free()
}

// Free recycles b, which may be nil. Nothing may point into it afterwards.
func (b *Buffer) Free() {
	if b == nil {
		return
	}
	if shift := bits.Len(uint(cap(b.B))) - 1; shift >= smallestShift && cap(b.B) <= 1<<largestShift {
		b.B = b.B[:0]
		pools[shift-smallestShift].Put(b)
	}
}
