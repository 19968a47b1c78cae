package translate

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"math"
)

// Cursors, receipts and tokens are URL-safe base64 of a version byte, fields, and a CRC-32 of all before it.
// The checksum tells damage from a version, topic or secret that is merely not this one.

var urlSafe = base64.RawURLEncoding.Strict()

func appendPacked(dst, versionAndFields []byte) []byte {
	return urlSafe.AppendEncode(dst, binary.BigEndian.AppendUint32(versionAndFields, crc32.ChecksumIEEE(versionAndFields)))
}

// unpack returns the version and the fields, or false if the text is damaged.
func unpack(text string) (version byte, fields []byte, ok bool) {
	data, err := urlSafe.DecodeString(text)
	end := len(data) - crc32.Size
	if err != nil || end < 1 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return 0, nil, false
	}
	return data[0], data[1:end], true
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func appendTexts(dst []byte, texts ...string) []byte {
	for _, text := range texts {
		dst = append(appendNumbers(dst, uint64(len(text))), text...)
	}
	return dst
}

// fieldReader reads what appendNumbers and appendTexts wrote. After a failure it yields zeros.
type fieldReader struct {
	rest   []byte
	failed bool
}

func (r *fieldReader) upTo(most uint64) uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n > most {
		r.rest, r.failed = nil, true
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *fieldReader) u64() uint64 { return r.upTo(math.MaxUint64) }
func (r *fieldReader) u32() uint32 { return uint32(r.upTo(math.MaxUint32)) }

func (r *fieldReader) text() string {
	n := r.u64()
	if n > uint64(len(r.rest)) {
		r.rest, r.failed = nil, true
		return ""
	}
	text := string(r.rest[:n])
	r.rest = r.rest[n:]
	return text
}

func (r *fieldReader) whole() bool { return !r.failed && len(r.rest) == 0 }
