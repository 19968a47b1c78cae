package middleware

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/klauspost/compress/gzip"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
)

// BodyReader returns a request's body, decompressed. Its failures are *iggy.Error.
func BodyReader(r *http.Request, raw io.Reader) (io.Reader, error) {
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return bodyReader{raw}, nil
	case "gzip", "x-gzip":
		unzipped, err := gzip.NewReader(raw)
		if err != nil {
			return nil, explainBody(err)
		}
		return bodyReader{unzipped}, nil
	default:
		return nil, iggy.Errorf(iggy.UnsupportedEncoding, "The gateway takes Content-Encoding: gzip or none.")
	}
}

type bodyReader struct{ io.Reader }

func (b bodyReader) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // Readers return it bare.
		err = explainBody(err)
	}
	return n, err
}

func explainBody(err error) error {
	if known, ok := errors.AsType[*iggy.Error](err); ok {
		return known
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return iggy.Errorf(iggy.BodyTimeout, "The body did not arrive in time. Send it faster, or in smaller requests.")
	}
	return iggy.Errorf(iggy.MalformedBody, "The body is cut short, or is not the gzip that Content-Encoding says. Send it again.").Because(err)
}

// ReadBody reads a whole body of at most limit bytes. Before it takes memory it calls reserve with the most that it may hold.
func ReadBody(r *http.Request, limit int, reserve func(bytes int) error) (*buffer.Buffer, error) {
	tooLarge := func() error {
		return iggy.Errorf(iggy.BodyTooLarge, "The body is larger than %d bytes. Split it, or upload a file to the topic's /messages/lines.", limit)
	}
	if r.ContentLength > int64(limit) {
		return nil, tooLarge()
	}
	in, err := BodyReader(r, r.Body)
	if err != nil {
		return nil, err
	}
	// A body of unknown size is taken for small, and if it is not, for as large as it may be.
	// Reserving step by step would let many large ones each hold a part and wait for the rest.
	room := int(r.ContentLength)
	if room < 0 || len(r.Header["Content-Encoding"]) > 0 {
		room = min(limit, 256<<10)
	}
	if err := reserve(room); err != nil {
		return nil, err
	}
	body := buffer.Get(room + 1)
	for {
		if len(body.B) == cap(body.B) {
			body.Grow(min(len(body.B), limit+1-len(body.B)))
		}
		n, err := in.Read(body.B[len(body.B):cap(body.B)])
		body.B = body.B[:len(body.B)+n]
		switch {
		case len(body.B) > limit:
			return nil, tooLarge()
		case len(body.B) > room:
			room = limit
			if err := reserve(room); err != nil {
				return nil, err
			}
		}
		if err == io.EOF {
			return body, nil
		} else if err != nil {
			return nil, err
		}
	}
}
