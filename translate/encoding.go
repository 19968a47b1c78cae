package translate

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"iggy-gateway/internal/iggy"
)

var (
	bom          = []byte("\xef\xbb\xbf")
	dosEndOfFile = []byte("\x1a")
	replacement  = []byte(string(utf8.RuneError))
)

// sniff recognises UTF-16 by its BOM, or by the zero byte in a first character from ASCII.
// It returns nil for anything that should be read as UTF-8.
func sniff(start []byte) (encoding.Encoding, error) {
	switch {
	case len(start) < 2:
		return nil, nil
	case len(start) >= 4 && (start[0] == 0 && start[1] == 0 || start[1] == 0xfe && start[2] == 0 && start[3] == 0 || string(start[1:4]) == "\x00\x00\x00"):
		return nil, iggy.Errorf(iggy.UnsupportedEncoding, "The body is UTF-32 or binary. Save it as UTF-8.")
	case start[0] == 0x1f && start[1] == 0x8b:
		return nil, iggy.Errorf(iggy.UnsupportedEncoding, "The body is gzip. Say so with the header Content-Encoding: gzip.")
	case start[0] == 0xff && start[1] == 0xfe, start[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), nil
	case start[0] == 0xfe && start[1] == 0xff, start[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM), nil
	}
	return nil, nil
}

// toUTF8 returns a whole body as UTF-8 with no BOM.
func toUTF8(body []byte) ([]byte, error) {
	wide, err := sniff(body)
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
