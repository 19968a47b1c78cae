// Package pack writes cursors, receipts and tokens as text.
package pack

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"math"
)

// Cursors, receipts and tokens are URL-safe base64 of a version byte, fields, and a CRC-32 of all before it.
// The checksum tells damage from a version, topic or secret that is merely not this one.

var urlSafe = base64.RawURLEncoding.Strict()

// AppendText appends the text of a version and its fields.
func AppendText(dst, versionAndFields []byte) []byte {
	return urlSafe.AppendEncode(dst, binary.BigEndian.AppendUint32(versionAndFields, crc32.ChecksumIEEE(versionAndFields)))
}

// Open returns the version and the fields, or false if the text is damaged.
func Open(text string) (version byte, fields []byte, ok bool) {
	data, err := urlSafe.DecodeString(text)
	end := len(data) - crc32.Size
	if err != nil || end < 1 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return 0, nil, false
	}
	return data[0], data[1:end], true
}

// AppendNumbers appends fields.
func AppendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

// AppendDifference appends a number in a form that is short if it is close to another.
func AppendDifference(dst []byte, n, from uint64) []byte {
	return binary.AppendVarint(dst, int64(n-from))
}

// AppendStrings appends fields.
func AppendStrings(dst []byte, texts ...string) []byte {
	for _, text := range texts {
		dst = append(AppendNumbers(dst, uint64(len(text))), text...)
	}
	return dst
}

// Reader reads what AppendNumbers and AppendStrings wrote. After a failure it yields zeros.
type Reader struct {
	Rest   []byte
	Failed bool
}

// UpTo reads a number, and fails if it is above most.
func (r *Reader) UpTo(most uint64) uint64 {
	n, size := binary.Uvarint(r.Rest)
	if r.Require(size > 0 && n <= most); r.Failed {
		return 0
	}
	r.Rest = r.Rest[size:]
	return n
}

// Uint64 reads a number.
func (r *Reader) Uint64() uint64 { return r.UpTo(math.MaxUint64) }

// Uint32 reads a number.
func (r *Reader) Uint32() uint32 { return uint32(r.UpTo(math.MaxUint32)) }

// Difference reads what AppendDifference wrote.
func (r *Reader) Difference(from uint64) uint64 {
	difference, size := binary.Varint(r.Rest)
	if r.Require(size > 0); r.Failed {
		return 0
	}
	r.Rest = r.Rest[size:]
	return from + uint64(difference)
}

// Require fails unless what was read makes sense.
func (r *Reader) Require(sensible bool) {
	if !sensible {
		r.Rest, r.Failed = nil, true
	}
}

// Text reads a string.
func (r *Reader) Text() string {
	n := r.Uint64()
	if r.Require(n <= uint64(len(r.Rest))); r.Failed {
		return ""
	}
	text := string(r.Rest[:n])
	r.Rest = r.Rest[n:]
	return text
}

// Whole reports whether all was read, and without a failure.
func (r *Reader) Whole() bool { return !r.Failed && len(r.Rest) == 0 }
