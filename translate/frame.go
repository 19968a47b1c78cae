package translate

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/spell"
)

// A Verb is the field of a frame that says what it asks for.
type Verb string

// The verbs.
const (
	VerbToken         Verb = "token"
	VerbAuthorization Verb = "authorization"
	VerbSend          Verb = "send"
	VerbReceive       Verb = "receive"
	VerbAck           Verb = "ack"
	VerbRelease       Verb = "release"
	VerbReject        Verb = "reject"
	VerbExtend        Verb = "extend"
)

// The verbs of each kind of socket.
var (
	StreamVerbs = []Verb{VerbSend, VerbToken, VerbAuthorization}
	QueueVerbs  = []Verb{VerbReceive, VerbAck, VerbRelease, VerbReject, VerbExtend, VerbToken, VerbAuthorization}
)

// LogsIn reports whether the verb's value is a credential.
func (v Verb) LogsIn() bool { return v == VerbToken || v == VerbAuthorization }

// MaxRef bounds the JSON of a frame's ref.
const MaxRef = 128

// A Frame is what a caller sends on a socket.
type Frame struct {
	// Ref is the caller's JSON on one line, or nil.
	Ref  []byte
	Verb Verb
	// Body is the verb's value. It points into the frame's text.
	Body []byte
}

// ParseFrame reads a frame that may have one of some verbs. After a failure, the Frame has what could be read.
func ParseFrame(text []byte, verbs []Verb) (frame Frame, _ error) {
	text = bytes.TrimPrefix(text, []byte(byteOrderMark))
	var fault error // the first. Reading goes on, since the ref may come after it
	err := eachField(text, "frame", func(name, value []byte) {
		verb := slices.IndexFunc(verbs, func(v Verb) bool { return string(v) == string(name) })
		switch {
		case string(name) == "ref":
			fault = cmp.Or(fault, frame.setRef(value))
		case fault != nil || string(value) == "null":
		case verb < 0:
			fault = errUnknownVerb(string(name), verbs)
		case frame.Verb != "":
			fault = iggy.Invalid(iggy.InvalidField, string(name), "and %s are both in the frame; send a frame for each", frame.Verb)
		default:
			frame.Verb, frame.Body = verbs[verb], value
		}
	})
	if err = cmp.Or(err, fault); err == nil && frame.Verb == "" {
		err = iggy.Errorf(iggy.InvalidField, "The frame asks for nothing. Give it one of the fields %s.", strings.Join(namesOf(verbs), ", "))
	}
	return frame, err
}

func (f *Frame) setRef(value []byte) error {
	ref := jsontext.Value(bytes.Clone(value[:min(len(value), MaxRef+1)]))
	switch {
	case len(ref) > MaxRef:
		return iggy.Invalid(iggy.InvalidField, "ref", "must be at most %d bytes of JSON", MaxRef)
	case ref.Kind() != '0' && (!ref.IsValid() || ref.Compact() != nil):
		return iggy.Invalid(iggy.InvalidField, "ref", "must be valid JSON in UTF-8, such as a number or a string")
	case ref.Kind() != 'n':
		f.Ref = ref
	}
	return nil
}

func namesOf(verbs []Verb) []string { return mapped(verbs, func(v *Verb) string { return string(*v) }) }

func errUnknownVerb(name string, verbs []Verb) error {
	switch {
	case slices.Contains(QueueVerbs, Verb(name)):
		return iggy.Invalid(iggy.UnknownField, name, "is for the socket of a queue, /streams/{stream}/topics/{topic}/queues/{queue}/socket")
	case slices.Contains(StreamVerbs, Verb(name)):
		return iggy.Invalid(iggy.UnknownField, name, "is for the socket of a stream, /streams/{stream}/socket")
	}
	return iggy.Invalid(iggy.UnknownField, shorten(name), "is not a known field of a frame. %s", spell.Suggest(name, append(namesOf(verbs), "ref")))
}

// A fieldReader is recycled, since making a decoder costs more than reading a small frame.
type fieldReader struct {
	text    bytes.Buffer
	decoder jsontext.Decoder
}

var fieldReaders = sync.Pool{New: func() any { return new(fieldReader) }}

// eachField visits the fields of an object until its syntax fails. The values point into text. what names the object in errors.
func eachField(text []byte, what string, visit func(name, value []byte)) error {
	r := fieldReaders.Get().(*fieldReader)
	defer func() {
		r.text = bytes.Buffer{}
		r.decoder.Reset(&r.text)
		fieldReaders.Put(r)
	}()
	r.text = *bytes.NewBuffer(text)
	in := &r.decoder
	in.Reset(&r.text, lenient) // the decoder reads a bytes.Buffer in place
	explain := func(err error) error {
		if errors.Is(err, io.EOF) {
			return iggy.Errorf(iggy.MalformedJSON, "The %s is empty. It must be a JSON object.", what)
		}
		return explainJSON(err, text, "")
	}

	open, err := in.ReadToken()
	if err != nil {
		return explain(err)
	}
	if open.Kind() != '{' {
		return iggy.Errorf(iggy.InvalidField, "The %s must be a JSON object.", what)
	}
	var nameBuffer [32]byte
	for in.PeekKind() != '}' {
		quoted, err := in.ReadValue()
		if err != nil {
			return explain(err)
		}
		name, _ := jsontext.AppendUnquote(nameBuffer[:0], quoted) // a damaged name is an unknown one
		value, err := in.ReadValue()
		if err != nil {
			return explain(err)
		}
		end := int(in.InputOffset())
		visit(name, text[end-len(value):end])
	}
	if _, err := in.ReadToken(); err != nil {
		return explain(err)
	}
	if len(bytes.TrimSpace(text[in.InputOffset():])) > 0 {
		return iggy.Errorf(iggy.MalformedJSON, "The %s goes on after its JSON object. Send each object as a frame of its own.", what)
	}
	return nil
}

// Authorization returns the credential of a frame that logs in, as an Authorization header would have it.
func (f *Frame) Authorization() (string, error) {
	text, err := headerValue(string(f.Verb), f.Body)
	if f.Verb == VerbToken {
		text = "Bearer " + strings.TrimSpace(text)
	}
	return text, err
}

// headerValue reads a string that stands for an HTTP header, and so has no control characters.
func headerValue(field string, value []byte) (string, error) {
	text, err := jsontext.AppendUnquote(nil, value)
	if err != nil || bytes.ContainsFunc(bytes.TrimRight(text, "\r\n"), unicode.IsControl) {
		return "", iggy.Invalid(iggy.InvalidField, field, "must be a string with no control characters")
	}
	return string(bytes.TrimRight(text, "\r\n")), nil
}

// A SendFrame is the value of the verb send, taken apart.
type SendFrame struct {
	// Topic is nil if the frame names none.
	Topic *iggy.Identifier
	// Key is the idempotency key, or empty.
	Key string
	// Body has the other fields. It is the body that an HTTP request would have.
	Body []byte
}

// ParseSendFrame builds the Body in dst, for which the size of value is enough. After a failure, the SendFrame has what could be read.
func ParseSendFrame(dst, value []byte) (send SendFrame, _ error) {
	var fault error
	send.Body = dst[:0]
	send.Body = append(send.Body, '{')
	err := eachField(value, "value of send", func(name, value []byte) {
		switch {
		case string(name) == "topic":
			fault = cmp.Or(fault, send.setTopic(value))
		case string(name) == "idempotency_key":
			fault = cmp.Or(fault, send.setKey(value))
		default:
			if len(send.Body) > len("{") {
				send.Body = append(send.Body, ',')
			}
			send.Body, _ = jsontext.AppendQuote(send.Body, name) // it has been unquoted, and so is UTF-8
			send.Body = append(append(send.Body, ':'), value...)
		}
	})
	send.Body = append(send.Body, '}')
	return send, cmp.Or(err, fault)
}

func (s *SendFrame) setTopic(value []byte) error {
	if string(value) == "null" {
		return nil
	}
	if s.Topic != nil {
		return iggy.Invalid(iggy.MalformedJSON, "topic", "appears twice")
	}
	text, err := jsontext.AppendUnquote(nil, value)
	if iggy.AllDigits(string(value)) {
		text, err = value, nil
	}
	topic, topicErr := Identifier("topic", string(text))
	if err != nil || topicErr != nil {
		return iggy.Invalid(iggy.InvalidIdentifier, "topic", "must be an id, or a name of 1 to %d bytes of UTF-8", iggy.MaxName)
	}
	s.Topic = &topic
	return nil
}

func (s *SendFrame) setKey(value []byte) error {
	const field = "idempotency_key"
	if string(value) == "null" {
		return nil
	}
	if s.Key != "" {
		return iggy.Invalid(iggy.MalformedJSON, field, "appears twice")
	}
	key, err := headerValue(field, value)
	if err != nil {
		return err
	}
	s.Key, err = IdempotencyKey(iggy.InvalidField, field, key)
	return err
}

// IdempotencyKey reads a key. The header's standard has it in quotes, and most clients leave them out.
func IdempotencyKey(fault iggy.Code, field, given string) (string, error) {
	key := Unquote(given)
	if key == "" || len(key) > iggy.MaxName {
		return "", iggy.Invalid(fault, field, "must be 1 to %d bytes long", iggy.MaxName)
	}
	return key, nil
}
