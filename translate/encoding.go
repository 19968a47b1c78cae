package translate

import (
	"bufio"
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"iggy-gateway/internal/iggy"
)

var (
	bom          = []byte("\xef\xbb\xbf")
	dosEndOfFile = []byte("\x1a")
	replacement  = []byte(string(utf8.RuneError))

	utf16LE = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	utf16BE = unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
)

// signatureSize is how many of a body's first bytes tell its encoding.
const signatureSize = 4

// markedEncoding goes by what a body says of itself: a byte order mark, or the signature of a compressor.
// With marked set, a nil encoding is UTF-8.
func markedEncoding(start []byte) (_ encoding.Encoding, marked bool, _ error) {
	begins := func(signature string) bool { return bytes.HasPrefix(start, []byte(signature)) }
	switch {
	case begins("\xff\xfe\x00\x00"), begins("\x00\x00\xfe\xff"):
		return nil, true, errUTF32()
	case begins("\x1f\x8b"):
		return nil, true, iggy.Errorf(iggy.UnsupportedEncoding, "The body is gzip. Say so with the header Content-Encoding: gzip.")
	case begins("\x28\xb5\x2f\xfd"):
		return nil, true, iggy.Errorf(iggy.UnsupportedEncoding, "The body is zstd. Say so with the header Content-Encoding: zstd.")
	case begins("\xff\xfe"):
		return utf16LE, true, nil
	case begins("\xfe\xff"):
		return utf16BE, true, nil
	default:
		return nil, bytes.HasPrefix(start, bom), nil
	}
}

func errUTF32() error {
	return iggy.Errorf(iggy.UnsupportedEncoding, "The body is UTF-32 or binary. Save it as UTF-8.")
}

// guessedEncoding recognises UTF-16 by the zero bytes in its first two characters, if they are from ASCII.
// One zero byte is too little to go by. It returns nil for anything else.
func guessedEncoding(start []byte) (encoding.Encoding, error) {
	zeros := make([]byte, 0, signatureSize)
	for _, c := range start[:min(len(start), signatureSize)] {
		if c == 0 {
			zeros = append(zeros, '0')
		} else {
			zeros = append(zeros, 'x')
		}
	}
	switch string(zeros) {
	case "x0x0", "x0":
		return utf16LE, nil
	case "0x0x", "0x":
		return utf16BE, nil
	case "x000", "000x":
		return nil, errUTF32()
	default:
		return nil, nil
	}
}

// encodingOf returns the encoding of a text with this start and this charset label, which may be empty. Nil is UTF-8.
// A byte order mark counts for more than a label, as it does in browsers, and a label for more than a guess.
func encodingOf(start []byte, label string) (encoding.Encoding, error) {
	if charset, marked, err := markedEncoding(start); marked {
		return charset, err
	}
	if label == "" {
		return guessedEncoding(start)
	}
	if strings.EqualFold(label, "utf-16") && len(start) > 0 && start[0] == 0 { // which does not state the byte order
		return utf16BE, nil
	}
	charset, err := htmlindex.Get(label)
	if err != nil {
		return nil, iggy.Errorf(iggy.UnsupportedEncoding, "The charset %q is unknown. Save the file as UTF-8.", shorten(label))
	}
	if name, _ := htmlindex.Name(charset); name == "utf-8" || strings.Contains(strings.ToLower(label), "ascii") {
		return nil, nil
	}
	return charset, nil
}

// toUTF8 returns a whole JSON body as UTF-8 with no BOM. JSON has no charset label, and a wrong guess does not parse.
func toUTF8(body []byte) ([]byte, error) {
	wide, err := encodingOf(body, "")
	if wide != nil {
		// The decoder marks what it cannot convert instead of failing.
		if body, err = wide.NewDecoder().Bytes(body); err != nil || bytes.Contains(body, replacement) {
			return nil, iggy.Errorf(iggy.UnsupportedEncoding, "The body looks like UTF-16 but is damaged. Save it as UTF-8.")
		}
	}
	return trimBOMs(body), err
}

func trimBOMs(text []byte) []byte {
	for bytes.HasPrefix(text, bom) {
		text = text[len(bom):]
	}
	return text
}

// withoutBOM drops the byte order marks at the start of UTF-8 text. A failure to read shows again at the next read.
func withoutBOM(text io.Reader) io.Reader {
	buffered := bufio.NewReaderSize(text, 16)
	for {
		if start, _ := buffered.Peek(len(bom)); !bytes.Equal(start, bom) {
			return buffered
		}
		_, _ = buffered.Discard(len(bom)) // it is in the buffer
	}
}
