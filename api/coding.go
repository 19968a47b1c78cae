package api

import (
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"iggy-gateway/internal/iggy"
)

const acceptedCodings = "gzip, zstd, deflate"

// zstdWindow is the largest that RFC 9659 allows.
const zstdWindow = 8 << 20

// noCodings leave a body as it is. Some senders take Content-Encoding for the place to name the charset.
var noCodings = []string{"", "identity", "none", "binary", "utf-8", "utf8", "us-ascii", "ascii"}

// decompressed returns the request's body, decompressed. Its failures are *iggy.Error.
func (c *call) decompressed(raw io.Reader) (body io.Reader, err error) {
	switch codingOf(c.r.Header["Content-Encoding"]) {
	case "":
		body = raw
	case "gzip", "x-gzip":
		body, err = gzip.NewReader(raw)
	case "deflate":
		body, err = zlib.NewReader(raw)
	case "zstd":
		c.decoderSize = 2 * zstdWindow
		if err := c.reserveBody(0); err != nil {
			return nil, err
		}
		// With a concurrency of 1 it starts no goroutine, and so need not be closed.
		body, err = zstd.NewReader(raw, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxMemory(zstdWindow))
	default:
		c.Header().Set("Accept-Encoding", acceptedCodings)
		return nil, iggy.Errorf(iggy.UnsupportedEncoding, "Content-Encoding may be one of %s, or absent. A charset belongs in Content-Type.", acceptedCodings)
	}
	if err != nil {
		return nil, explainBody(err)
	}
	return explainedBody{body}, nil
}

// codingOf returns what the lines of a Content-Encoding list, apart from noCodings.
func codingOf(lines []string) string {
	var codings []string
	for _, line := range lines {
		for coding := range strings.SplitSeq(strings.ToLower(line), ",") {
			if coding = strings.TrimSpace(coding); !slices.Contains(noCodings, coding) {
				codings = append(codings, coding)
			}
		}
	}
	return strings.Join(codings, ",")
}
