package translate

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/segmentio/asm/base64"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/produce"
	"iggy-gateway/internal/render"
)

// A sendScanner is the fast path of DecodeSend. It knows the usual shapes of a valid body and gives up on
// anything else, so it never has to explain an error. FuzzDecodeSend holds it to the result of the plain path.
type sendScanner struct {
	rest    []byte
	limits  *Limits
	batch   produce.Batch
	headers int
}

func scanSend(body []byte, limits *Limits) (produce.Batch, bool) {
	const envelopeDepth = 4
	s := sendScanner{rest: body, limits: limits}
	ok := limits.Nesting >= envelopeDepth && s.take("{") && s.take(`"messages"`) && s.take(":") && s.take("[")
	for more := ok; more; more = ok && s.take(",") {
		ok = len(s.batch.Messages) < limits.Messages && s.message()
	}
	ok = ok && s.take("]") && s.take("}") && s.take("") && len(s.rest) == 0
	if !ok {
		s.batch.Free()
		return produce.Batch{}, false
	}
	return s.batch, true
}

// take passes over space, and then over a token if that comes next.
func (s *sendScanner) take(token string) bool {
	for len(s.rest) > 0 && (s.rest[0] == ' ' || s.rest[0] == '\n' || s.rest[0] == '\t' || s.rest[0] == '\r') {
		s.rest = s.rest[1:]
	}
	if len(s.rest) < len(token) || string(s.rest[:len(token)]) != token {
		return false
	}
	s.rest = s.rest[len(token):]
	return true
}

// quoted returns what stands between the next two quotation marks, unchecked.
func (s *sendScanner) quoted() ([]byte, bool) {
	if !s.take(`"`) {
		return nil, false
	}
	end := bytes.IndexByte(s.rest, '"')
	if end < 0 {
		return nil, false
	}
	content := s.rest[:end:end]
	s.rest = s.rest[end+1:]
	return content, true
}

// text returns the content of a string that is not empty. One with no escapes stays where it is in the body.
func (s *sendScanner) text() ([]byte, bool) {
	s.take("")
	start := s.rest
	content, ok := s.quoted()
	if ok && bytes.IndexByte(content, '\\') >= 0 {
		s.rest = start
		var err error
		value, _ := s.value()
		content, err = jsontext.AppendUnquote(nil, value)
		return content, err == nil
	}
	return content, len(content) > 0 && utf8.Valid(content) && !slices.ContainsFunc(content, func(b byte) bool { return b < ' ' })
}

// value returns the next JSON value as it stands in the body.
func (s *sendScanner) value() ([]byte, bool) {
	const envelopeDepth = 3
	s.take("")
	length, valid := render.ValueLength(s.rest, min(s.limits.Nesting-envelopeDepth, deepestScanned))
	if !valid {
		return nil, false
	}
	text := s.rest[:length:length]
	s.rest = s.rest[length:]
	return text, true
}

// deepestScanned bounds the scanner's stack, whatever the limit on nesting is.
const deepestScanned = 256

func (s *sendScanner) message() bool {
	var m iggy.Message
	var target iggy.Partitioning
	var hasID bool
	ok := s.take("{")
	for more := ok; more; more = ok && s.take(",") {
		name, _ := s.quoted()
		if !s.take(":") {
			return false
		}
		switch name := string(name); {
		case m.Payload == nil && strings.HasPrefix(name, "payload_"):
			m.Payload, ok = s.payload(name)
		case name == "key" && target.Kind == 0:
			key, valid := s.text()
			target, ok = iggy.Partitioning{Kind: iggy.ByKey, Key: string(key)}, valid && len(key) <= iggy.MaxName
		case name == "partition_id" && target.Kind == 0:
			digits, _ := s.value()
			number, err := strconv.ParseUint(string(digits), 10, 32)
			target, ok = iggy.Partitioning{Kind: iggy.ByPartition, Partition: uint32(number)}, err == nil
		case name == "id" && !hasID:
			id, valid := s.text()
			parsed, fault := parseID(string(id))
			m.ID, hasID, ok = parsed, true, valid && fault == nil
		case name == "headers" && m.Headers == nil:
			m.Headers, ok = s.stringHeaders()
		default:
			return false
		}
	}
	if s.batch.Messages == nil { // the others are likely to be of this one's size
		guess := min(1+len(s.rest)/(len(m.Payload)+32), s.limits.Messages, 1024)
		s.batch.Messages, s.batch.Targets = make([]iggy.Message, 0, guess), make([]iggy.Partitioning, 0, guess)
	}
	s.batch.Messages, s.batch.Targets = append(s.batch.Messages, m), append(s.batch.Targets, target)
	return ok && m.Payload != nil && s.take("}")
}

func (s *sendScanner) payload(field string) ([]byte, bool) {
	switch field {
	case "payload_text":
		return s.text()
	case "payload_json":
		value, ok := s.value()
		return value, ok && value[0] != 'n'
	case "payload_base64":
		if s.batch.Arena == nil {
			s.batch.Arena = buffer.Get(len(s.rest)) // which is more than all that is left can decode to
		}
		encoded, _ := s.quoted()
		arena := s.batch.Arena
		room := arena.B[len(arena.B):cap(arena.B)]
		n, err := base64.StdEncoding.Decode(room, encoded)
		arena.B = arena.B[:len(arena.B)+n]
		// The decoder passes over line breaks, which JSON does not allow in a string.
		return room[:n:n], err == nil && n > 0 && base64.StdEncoding.EncodedLen(n) == len(encoded)
	}
	return nil, false
}

func (s *sendScanner) stringHeaders() ([]iggy.Field, bool) {
	const most = 64
	var fields []iggy.Field
	ok := s.take("{")
	for more := ok; more; more = ok && s.take(",") {
		key, validKey := s.text()
		colon := s.take(":")
		value, validValue := s.text()
		field := iggy.Field{Key: string(key), Kind: iggy.String, Value: value}
		_, repeated := iggy.FindField(fields, field.Key)
		fields, s.headers = append(fields, field), s.headers+1
		ok = validKey && colon && validValue && field.Valid() && !repeated && len(fields) <= most && s.headers <= MaxHeadersPerRequest
	}
	slices.SortFunc(fields, func(a, b iggy.Field) int { return strings.Compare(a.Key, b.Key) })
	return fields, ok && s.take("}")
}
