package api

import (
	"errors"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
)

type explainedBody struct{ io.Reader }

func (b explainedBody) Read(p []byte) (int, error) {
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
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return iggy.Errorf(iggy.MalformedBody, "The body's zstd window is over the 8 MiB that HTTP allows. Compress it without --long and --ultra.")
	}
	return iggy.Errorf(iggy.MalformedBody, "The body is cut short, or is not compressed as Content-Encoding says. Send it again.").Because(err)
}

// errBodyTooLarge is the error for a body of more than limit bytes.
func errBodyTooLarge(limit int) error {
	return iggy.Errorf(iggy.BodyTooLarge, "The body is larger than %d bytes. Split it, or upload a file to the topic's /messages/lines.", limit)
}

// readWhole reads a whole body of at most limit bytes, decompressed.
func (c *call) readWhole(limit int) (*buffer.Buffer, error) {
	r := c.r
	if r.ContentLength > int64(limit) {
		return nil, errBodyTooLarge(limit)
	}
	in, err := c.decompressed(r.Body)
	if err != nil {
		return nil, err
	}
	if r.ContentLength >= 0 && len(r.Header["Content-Encoding"]) == 0 {
		limit = int(r.ContentLength)
	}
	return readAtMost(in, limit, c.reserveBody)
}

// readAtMost reads at most limit bytes of a body. It takes memory only as they arrive, so that announcing
// a large body holds none, and each time first calls reserve with all that it will then hold.
func readAtMost(in io.Reader, limit int, reserve func(bytes int) error) (*buffer.Buffer, error) {
	const firstRoom, quadrupledUpTo = 16 << 10, 1 << 20
	most := limit + 1 // the byte after the limit shows whether the body ends there
	// A recycled buffer may have more capacity than was asked for. Only room is reserved, so only that is filled.
	room := min(most, firstRoom)
	body := buffer.Get(room)
	for {
		if have := len(body.B); have == room {
			room = min(most, max(2*have, min(4*have, quadrupledUpTo)))
			if err := reserve(room); err != nil {
				return nil, err
			}
			body.Grow(room - have)
		}
		n, err := in.Read(body.B[len(body.B):room])
		body.B = body.B[:len(body.B)+n]
		switch {
		case len(body.B) > limit:
			return nil, errBodyTooLarge(limit)
		case err == io.EOF:
			return body, nil
		case err != nil:
			return nil, explainBody(err)
		}
	}
}
