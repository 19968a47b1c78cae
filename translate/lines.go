package translate

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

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

// Lines reads an upload as one message to a record, in constant memory. A record is a line, but in CSV it can be several.
type Lines struct {
	// Line is the number of the line on which the record begins that Next last returned or failed on, counted from 1.
	Line int64

	query    UploadQuery
	limits   *Limits
	scanner  *bufio.Scanner
	splitter splitter
	source   *failureKeeper
	// converted is true if the text was not UTF-8, so that a replacement character marks damage.
	converted bool
	// onlyJSON is true if the body is labelled as JSON Lines, and asBytes if its lines need not be text.
	onlyJSON, asBytes bool
	begun             bool
	// breaksInRecord counts the line breaks inside the last record. unterminated is true if none ended it.
	breaksInRecord int
	unterminated   bool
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
	start, label := peekSignature(buffered), parameters["charset"]
	charset, marked, err := markedEncoding(start)
	l.asBytes = mediaType == "application/octet-stream" && !marked && label == "" && !query.Envelope
	if !l.asBytes {
		charset, err = encodingOf(start, label)
	}
	if err = cmp.Or(l.source.failure, err); err != nil {
		return nil, err
	}
	var text io.Reader = buffered
	l.converted = charset != nil
	if l.converted {
		text = charset.NewDecoder().Reader(buffered)
	}

	switch {
	case l.asBytes:
		l.splitter = byteLines{}
	case slices.Contains(csvMediaTypes, mediaType) && !query.Envelope:
		l.splitter = &csvRecords{}
	default:
		l.splitter = &textLines{}
	}
	l.scanner = bufio.NewScanner(text)
	l.scanner.Buffer(make([]byte, min(16<<10, limits.BodyBytes)), l.longestRecord()+len("\r\n"))
	l.scanner.Split(l.split)
	return l, nil
}

// csvMediaTypes has the last because Windows gives it to every .csv file.
var csvMediaTypes = []string{"text/csv", "application/csv", "text/tab-separated-values", "application/vnd.ms-excel"}

// peekSignature returns a body's first bytes. It waits for no more than can matter, since a short first line may be all for a while.
// A failure is kept by the source.
func peekSignature(body *bufio.Reader) []byte {
	start, _ := body.Peek(2)
	if bytes.ContainsFunc(start, func(r rune) bool { return r == 0 || r > unicode.MaxASCII }) {
		start, _ = body.Peek(signatureSize)
	}
	return start
}

func (l *Lines) longestRecord() int {
	if l.query.Envelope {
		return l.limits.MessageBytes()
	}
	return l.limits.BodyBytes
}

func (l *Lines) split(data []byte, atEOF bool) (int, []byte, error) {
	last := atEOF && l.source.failure == nil
	switch end, err := l.splitter.end(data, last); {
	case err != nil:
		return 0, nil, l.Blame(err)
	case end >= 0:
		return end + 1, data[:end], nil
	case !last || len(data) == 0:
		return 0, nil, l.source.failure
	}
	l.unterminated = true
	if l.asBytes {
		return len(data), data, nil
	}
	return len(data), bytes.TrimSuffix(data, dosEndOfFile), nil
}

// Next returns the next record's message, or io.EOF. Without an envelope, the payload is valid until the next call.
func (l *Lines) Next() (iggy.Message, iggy.Partitioning, error) {
	for {
		l.Line += int64(1 + l.breaksInRecord)
		if !l.scanner.Scan() {
			return iggy.Message{}, iggy.Partitioning{}, l.end()
		}
		line := l.record()
		trimmed := bytes.TrimSpace(line)
		if l.Line < l.query.FromLine || len(trimmed) == 0 {
			continue
		}
		message, target, err := l.message(line, trimmed)
		return message, target, l.Blame(err)
	}
}

// record returns what was scanned, without what only frames it.
func (l *Lines) record() []byte {
	if l.asBytes {
		return bytes.TrimSuffix(l.scanner.Bytes(), []byte("\r"))
	}
	record := trimBOMs(bytes.Trim(l.scanner.Bytes(), "\r\n")) // files that were joined have one at each seam
	if _, csv := l.splitter.(*csvRecords); csv {
		count := func(ending string) int { return bytes.Count(record, []byte(ending)) }
		l.breaksInRecord = count("\r") + count("\n") - count("\r\n")
	}
	return record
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
	if len(line) > l.longestRecord() {
		return iggy.Message{}, iggy.Partitioning{}, l.errTooLong()
	}
	if l.asBytes {
		return iggy.Message{Payload: line}, l.query.Target, nil
	}
	if err := l.checkText(line, trimmed); err != nil {
		return iggy.Message{}, iggy.Partitioning{}, err
	}
	if l.query.Envelope {
		message, target, err := decodeMessage(line, "message")
		if err == nil && !l.limits.Admits(len(line), message) {
			err = l.errTooLong()
		}
		return message, cmp.Or(l.query.Target, target), err
	}
	if len(trimmed) < len(line) && (trimmed[0] == '{' || trimmed[0] == '[') && jsontext.Value(trimmed).IsValid(lenient) {
		line = trimmed // the space would make it read back as text
	}
	return iggy.Message{Payload: line}, l.query.Target, nil
}

func (l *Lines) checkText(line, trimmed []byte) error {
	const asBytes = "To store each line's bytes as they are, send Content-Type: application/octet-stream."
	first := !l.begun
	l.begun = true
	switch {
	case l.query.Envelope && l.unterminated && isCutShort(trimmed):
		return iggy.Errorf(iggy.MalformedJSON, "The file ends in the middle of it, as an export does that has failed. Export again.")
	case bytes.IndexByte(line, 0) >= 0:
		return iggy.Errorf(iggy.UnsupportedEncoding, "It has a zero byte, as UTF-16 and binary files do. Save text as UTF-8, or name its charset. %s", asBytes)
	case !utf8.Valid(line) || l.converted && bytes.Contains(line, replacement):
		return iggy.Errorf(iggy.UnsupportedEncoding,
			"It is not valid UTF-8 or UTF-16. Save the file as UTF-8, or name its encoding: Content-Type: text/plain; charset=windows-1252. %s", asBytes)
	case first && (string(trimmed) == "[" || string(trimmed) == "{"):
		return iggy.Errorf(iggy.MalformedJSON,
			"It opens a JSON document that runs over several lines, whose pieces would become messages. Put one value on each line, as jq -c '.[]' does.")
	case l.onlyJSON && !jsontext.Value(trimmed).IsValid(lenient):
		return iggy.Errorf(iggy.MalformedJSON, "It is not one JSON value, as Content-Type says it is. Correct it, or send the file as text/plain.")
	case l.query.Envelope && deeperThan(line, l.limits.Nesting):
		return iggy.Errorf(iggy.MalformedJSON, "The JSON is nested more than %d deep.", l.limits.Nesting)
	}
	return nil
}

// isCutShort reports whether text is the beginning of a JSON value, and not all of it.
func isCutShort(text []byte) bool {
	_, err := jsontext.NewDecoder(bytes.NewBuffer(text), lenient).ReadValue()
	return errors.Is(err, io.ErrUnexpectedEOF)
}
