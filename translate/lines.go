package translate

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"iggy-gateway/internal/iggy"
)

// LinesMediaType is the content type of an export.
const LinesMediaType = "application/x-ndjson"

// UploadResult answers an upload that was stored whole.
type UploadResult struct {
	// How many messages were stored.
	Count int64 `json:"count" example:"120000"`
} // @name UploadResult

// UploadQuery is the query of an upload.
type UploadQuery struct {
	Target   iggy.Partitioning
	Envelope bool
	FromLine int64
}

// ParseUploadQuery reads it.
func ParseUploadQuery(q *Query) (UploadQuery, error) {
	query := UploadQuery{
		Envelope: orZero(parameter(q, "envelope", boolean)),
		FromLine: int64(orZero(parameter(q, "from_line", whole[uint64]))),
	}
	var err error
	query.Target, err = QueryTarget(q)
	return query, err
}

// Lines reads an upload as one message to a line, in constant memory.
type Lines struct {
	// Line is the number of the line that Next last returned or failed on, counted from 1.
	Line int64

	query   UploadQuery
	limits  *Limits
	scanner *bufio.Scanner
	source  *failureKeeper
	// converted is true if the text was not UTF-8, so that a replacement character marks damage.
	converted bool
	// onlyJSON is true if the body is labelled as JSON Lines.
	onlyJSON bool
	begun    bool
	ending   byte
}

// failureKeeper tells the end of a body from its failure, which a Scanner would both take for the end of a line.
type failureKeeper struct {
	io.Reader
	failure error
}

func (k *failureKeeper) Read(p []byte) (int, error) {
	n, err := k.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		k.failure = err
	}
	return n, err
}

// NewLines prepares to read a body. It looks at its first bytes to tell the encoding.
func NewLines(body io.Reader, contentType string, query UploadQuery, limits *Limits) (*Lines, error) {
	mediaType, parameters, _ := mime.ParseMediaType(contentType) // a bad one says nothing
	switch mediaType {
	case "application/x-www-form-urlencoded":
		return nil, iggy.Errorf(iggy.UnsupportedMedia,
			"The body is labelled as a form, which is curl's default, and its -d strips the newlines. Use --data-binary @FILE -H 'Content-Type: text/plain'.")
	case "multipart/form-data":
		return nil, iggy.Errorf(iggy.UnsupportedMedia,
			"The body is a multipart form, whose boundaries would become messages. Send the file itself: --data-binary @FILE -H 'Content-Type: text/plain'.")
	}
	l := &Lines{query: query, limits: limits, source: &failureKeeper{Reader: body}, onlyJSON: strings.Contains(mediaType, "json")}
	buffered := bufio.NewReaderSize(l.source, 16)
	start, _ := buffered.Peek(4) // a failure is kept by the source
	charset, err := charsetOf(start, parameters["charset"])
	if err = cmp.Or(l.source.failure, err); err != nil {
		return nil, err
	}
	var text io.Reader = buffered
	if l.converted = charset != nil; l.converted {
		text = charset.NewDecoder().Reader(buffered)
	}
	l.scanner = bufio.NewScanner(text)
	l.scanner.Buffer(make([]byte, min(256<<10, limits.BodyBytes)), limits.BodyBytes+len("\r\n"))
	l.scanner.Split(l.split)
	return l, nil
}

// charsetOf returns nil for UTF-8. What the bytes show counts for more than a label.
func charsetOf(start []byte, label string) (encoding.Encoding, error) {
	if wide, err := sniff(start); wide != nil || err != nil || label == "" || bytes.HasPrefix(start, bom) {
		return wide, err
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

// split ends a line at LF. In a file that begins with CRs and no LF it ends them at CR.
func (l *Lines) split(data []byte, atEOF bool) (int, []byte, error) {
	const enoughToTell = 64 << 10
	if l.ending == 0 {
		switch {
		case bytes.IndexByte(data, '\n') >= 0:
			l.ending = '\n'
		case (atEOF || len(data) >= enoughToTell) && bytes.IndexByte(data[:max(len(data)-1, 0)], '\r') >= 0:
			l.ending = '\r'
		}
	}
	if i := bytes.IndexByte(data, cmp.Or(l.ending, '\n')); i >= 0 {
		return i + 1, data[:i], nil
	}
	if !atEOF || len(data) == 0 || l.source.failure != nil {
		return 0, nil, l.source.failure
	}
	return len(data), bytes.TrimSuffix(data, dosEndOfFile), nil
}

// Next returns the next line's message, or io.EOF. Without an envelope, the payload is valid until the next call.
func (l *Lines) Next() (iggy.Message, iggy.Partitioning, error) {
	for {
		l.Line++
		if !l.scanner.Scan() {
			return iggy.Message{}, iggy.Partitioning{}, l.end()
		}
		line := trimBOMs(bytes.Trim(l.scanner.Bytes(), "\r\n")) // files that were joined have one at each seam
		trimmed := bytes.TrimSpace(line)
		if l.Line < l.query.FromLine || len(trimmed) == 0 {
			continue
		}
		message, target, err := l.message(line, trimmed)
		return message, target, l.Blame(err)
	}
}

// Blame makes an error, which may be nil, name the current line.
func (l *Lines) Blame(err error) error {
	if e, ok := errors.AsType[*iggy.Error](err); ok {
		e.Detail = fmt.Sprintf("Line %d: %s", l.Line, e.Detail)
	}
	return err
}

func (l *Lines) end() error {
	switch err := l.scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return l.Blame(l.errTooLong())
	case err != nil:
		return err
	}
	return io.EOF
}

func (l *Lines) errTooLong() error {
	return iggy.Errorf(iggy.BodyTooLarge, "It is longer than %d bytes. Check that the file has line breaks.", l.limits.BodyBytes)
}

func (l *Lines) message(line, trimmed []byte) (iggy.Message, iggy.Partitioning, error) {
	var err error
	first := !l.begun
	switch l.begun = true; {
	case len(line) > l.limits.BodyBytes:
		err = l.errTooLong()
	case bytes.IndexByte(line, 0) >= 0:
		err = iggy.Errorf(iggy.UnsupportedEncoding, "It has a zero byte, so it is UTF-16 or binary. Save text as UTF-8, and send a binary file to /messages/raw.")
	case !utf8.Valid(line) || l.converted && bytes.Contains(line, replacement):
		err = iggy.Errorf(iggy.UnsupportedEncoding,
			"It is not valid UTF-8 or UTF-16. Save the file as UTF-8, or name its encoding: Content-Type: text/plain; charset=windows-1252.")
	case first && (string(trimmed) == "[" || string(trimmed) == "{"):
		err = iggy.Errorf(iggy.MalformedJSON,
			"It opens a JSON document that runs over several lines, whose pieces would become messages. Put one value on each line, as jq -c '.[]' does.")
	case l.onlyJSON && !jsontext.Value(trimmed).IsValid(lenient):
		err = iggy.Errorf(iggy.MalformedJSON, "It is not one JSON value, as Content-Type says it is. Correct it, or send the file as text/plain.")
	case l.query.Envelope && deeperThan(line, l.limits.Nesting):
		err = iggy.Errorf(iggy.MalformedJSON, "The JSON is nested more than %d deep.", l.limits.Nesting)
	case l.query.Envelope:
		message, target, err := decodeMessage(line, "message")
		return message, cmp.Or(l.query.Target, target), err
	case len(trimmed) < len(line) && (trimmed[0] == '{' || trimmed[0] == '[') && jsontext.Value(trimmed).IsValid(lenient):
		line = trimmed // the space would make it read back as text
	}
	return iggy.Message{Payload: line}, l.query.Target, err
}
