package translate

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/produce"
)

// SendRequest is a batch of messages.
type SendRequest struct {
	Messages []NewMessage `json:"messages" validate:"required"`
	// The partition of the messages that have neither key nor partition_id.
	PartitionID *uint32 `json:"partition_id,omitempty"`
} // @name SendRequest

// NewMessage is a message to send. Give exactly one of the three payload fields.
type NewMessage struct {
	// Any JSON value but null, which counts as absent. It is stored as the bytes that were sent.
	PayloadJSON jsontext.Value `json:"payload_json,omitempty" swaggertype:"object" extensions:"x-any"`
	// Text, stored as UTF-8.
	PayloadText *string `json:"payload_text,omitempty" example:"hello"`
	// Bytes in base64.
	PayloadBase64 *string `json:"payload_base64,omitempty"`
	// Picks the partition that a native SDK would pick for it. It is not stored.
	Key *string `json:"key,omitempty" example:"user-7"`
	// The partition, instead of a key. With neither, the request's messages go together to the next in turn.
	PartitionID *uint32 `json:"partition_id,omitempty"`
	// A UUID or a decimal number. Defaults to a random UUID.
	ID *string `json:"id,omitempty"`
	// Keys of 1 to 255 bytes, and values that are not empty: 100,000 bytes in all.
	Headers map[string]*string `json:"headers,omitempty" swaggertype:"object,string" example:"source:web"`
	// The kind of each header that is not a string: raw (base64), bool, int8 to int128, uint8 to uint128, float32 or float64.
	HeaderKinds map[string]*string `json:"header_kinds,omitempty" swaggertype:"object,string"`
	// A header block in base64, as a read returned it, instead of headers.
	RawHeaders *string `json:"raw_headers,omitempty"`
	// How long queues hold it back, up to 30d. It is stored at once, with the header not-before, and other readers get it at once.
	Delay *Duration `json:"delay,omitempty" swaggertype:"string"`
	// When queues may deliver it, instead of delay: an RFC 3339 time or a Unix time, up to 30d ahead. One that has passed means at once.
	DeliverAt *Instant `json:"deliver_at,omitempty" swaggertype:"string"`

	Topic     ignored  `json:"topic" swaggerignore:"true"`
	Offset    *ignored `json:"offset" swaggerignore:"true"`
	Timestamp *ignored `json:"timestamp" swaggerignore:"true"`
} // @name NewMessage

// sendBody is how a SendRequest is read: a message at a time, so that its limits apply before memory is spent.
// The other fields are those of a read, which can be sent back as it is.
type sendBody struct {
	Messages      messageList `json:"messages"`
	PartitionID   *uint32     `json:"partition_id"`
	CurrentOffset ignored     `json:"current_offset"`
	NextOffset    ignored     `json:"next_offset"`
	Cursor        ignored     `json:"cursor"`
	CaughtUp      ignored     `json:"caught_up"`
	Scanned       ignored     `json:"scanned"`
	Gaps          ignored     `json:"gaps"`
}

type messageList struct {
	produce.Batch
	most    int
	headers int
}

// MaxHeadersPerRequest bounds the number of headers apart from the body's size, since each takes far more memory than its JSON.
const MaxHeadersPerRequest = 200_000

const maxHeaderText = 1 << 20

func errTooManyMessages(most int) error {
	return iggy.Errorf(iggy.TooManyMessages, "A request may hold %d messages. Split the batch, or upload it to the topic's /messages/lines.", most)
}

func (l *messageList) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	if open, err := in.ReadToken(); err != nil || open.Kind() == 'n' {
		return err
	} else if open.Kind() != '[' {
		return iggy.Invalid(iggy.InvalidField, "messages", "must be an array")
	}
	for in.PeekKind() != ']' {
		text, err := in.ReadValue()
		if err != nil {
			return err
		}
		if len(l.Messages) == l.most {
			return errTooManyMessages(l.most)
		}
		message, target, err := decodeMessage(text, fmt.Sprintf("messages[%d]", len(l.Messages)))
		if err != nil {
			return err
		}
		l.headers += len(message.Headers)
		if l.headers > MaxHeadersPerRequest {
			return iggy.Errorf(iggy.MessageTooLarge, "A request may hold %d headers in all. Split the batch.", MaxHeadersPerRequest)
		}
		l.Messages, l.Targets = append(l.Messages, message), append(l.Targets, target)
	}
	_, err := in.ReadToken()
	return err
}

// DecodeSend reads the body of a send. The batch may point into it, and has to be freed.
func DecodeSend(body []byte, contentType string, limits *Limits) (produce.Batch, error) {
	if batch, ok := scanSend(body, limits); ok {
		return batch, nil
	}
	return decodeSendPlainly(body, contentType, limits)
}

func decodeSendPlainly(body []byte, contentType string, limits *Limits) (produce.Batch, error) {
	body, err := jsonText(body, contentType, limits)
	if err != nil {
		return produce.Batch{}, err
	}
	if !utf8.Valid(body) {
		return produce.Batch{}, explainJSON(json.Unmarshal(body, new(jsontext.Value), repeatsAllowed), body, "")
	}
	// Names may repeat inside a payload, which is stored as it is. Elsewhere a repeat would silently drop something.
	if err := checkFields(body, "", 1); err != nil {
		return produce.Batch{}, explainJSON(err, body, "")
	}
	request := sendBody{Messages: messageList{most: limits.Messages}}
	if err := json.Unmarshal(body, &request, json.RejectUnknownMembers(true), lenient); err != nil {
		return produce.Batch{}, explainJSON(err, body, "")
	}
	batch := request.Messages.Batch
	if len(batch.Messages) == 0 {
		return batch, iggy.Invalid(iggy.InvalidField, "messages", `must hold at least one message, such as {"payload_text": "hello"}`)
	}
	for i := range batch.Targets {
		if request.PartitionID != nil && batch.Targets[i].Kind == 0 {
			batch.Targets[i] = iggy.Partitioning{Kind: iggy.ByPartition, Partition: *request.PartitionID}
		}
	}
	return batch, nil
}

// checkFields refuses an object that repeats a name, or has a huge header field. It looks depth levels in, but not into a payload.
func checkFields(text []byte, path string, depth int) error {
	in := jsontext.NewDecoder(bytes.NewBuffer(text), lenient)
	if open, err := in.ReadToken(); err != nil || open.Kind() != '{' {
		return err
	}
	for seen := map[string]bool{}; in.PeekKind() == '"'; {
		token, err := in.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		field := strings.TrimPrefix(path+"."+shorten(name), ".")
		if seen[name] {
			return iggy.Errorf(iggy.MalformedJSON, "The body is not valid JSON: %s appears twice.", field)
		}
		seen[name] = true
		if len(seen) > MaxHeadersPerRequest/10 {
			return iggy.Errorf(iggy.MessageTooLarge, "An object in the body has more than %d fields.", MaxHeadersPerRequest/10)
		}
		value, err := in.ReadValue()
		if err == nil && depth > 1 && name != "payload_json" && !value.IsValid(repeatsAllowed) {
			return iggy.Invalid(iggy.MalformedJSON, field, `has half of a surrogate pair, such as \ud83d, which UTF-8 cannot hold. Cut texts between characters`)
		}
		if err == nil && depth > 1 && strings.HasPrefix(name, "header") {
			if len(value) > maxHeaderText {
				return iggy.Invalid(iggy.MessageTooLarge, field, "are larger than Iggy takes")
			}
			err = checkFields(value, field, depth-1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// decodeMessage reads one NewMessage. path is where it stands in the request.
func decodeMessage(text []byte, path string) (iggy.Message, iggy.Partitioning, error) {
	var m NewMessage
	err := checkFields(text, path, 2)
	if err == nil {
		err = json.Unmarshal(text, &m, json.RejectUnknownMembers(true), lenient)
	}
	if err != nil {
		return iggy.Message{}, iggy.Partitioning{}, explainJSON(err, text, path)
	}
	// Only a read or an export gives a message an offset and a timestamp.
	message := iggy.Message{Restored: m.Offset != nil && m.Timestamp != nil}
	target, fault := targetOf(m.Key, m.PartitionID)
	if fault == nil {
		message.Payload, fault = m.payload()
	}
	if fault == nil && m.ID != nil {
		message.ID, fault = parseID(*m.ID)
	}
	if fault == nil {
		fault = m.headers(&message)
	}
	if fault == nil {
		fault = m.holdBack(&message)
	}
	if fault != nil {
		return message, target, iggy.Invalid(iggy.InvalidMessage, strings.Trim(path+"."+fault.Field, "."), "%s", fault.Message)
	}
	return message, target, nil
}

// holdBack gives a message the due time that was asked for, if any.
func (m *NewMessage) holdBack(message *iggy.Message) *iggy.FieldError {
	switch {
	case m.Delay != nil && m.DeliverAt != nil:
		return blame("deliver_at", "and delay both say when the message is due; give only one")
	case m.Delay != nil:
		return message.Delay(*m.Delay.Value())
	case m.DeliverAt != nil:
		return message.DeliverAt(int64(*m.DeliverAt))
	}
	return nil
}

func blame(field, format string, args ...any) *iggy.FieldError {
	return &iggy.FieldError{Field: field, Message: fmt.Sprintf(format, args...)}
}

func targetOf(key *string, partition *uint32) (iggy.Partitioning, *iggy.FieldError) {
	switch {
	case key != nil && partition != nil:
		return iggy.Partitioning{}, blame("key", "and partition_id both pick a partition; give only one")
	case key != nil && (*key == "" || len(*key) > iggy.MaxName):
		return iggy.Partitioning{}, blame("key", "must be 1 to %d bytes long", iggy.MaxName)
	case key != nil:
		return iggy.Partitioning{Kind: iggy.ByKey, Key: *key}, nil
	case partition != nil:
		return iggy.Partitioning{Kind: iggy.ByPartition, Partition: *partition}, nil
	}
	return iggy.Partitioning{}, nil
}

func (m *NewMessage) payload() ([]byte, *iggy.FieldError) {
	var fields []string
	var payload []byte
	if len(m.PayloadJSON) > 0 && m.PayloadJSON.Kind() != 'n' {
		fields, payload = append(fields, "payload_json"), m.PayloadJSON
	}
	if m.PayloadText != nil {
		fields, payload = append(fields, "payload_text"), []byte(*m.PayloadText)
	}
	if m.PayloadBase64 != nil {
		var err error
		if payload, err = decodeBase64(*m.PayloadBase64); err != nil {
			return nil, blame("payload_base64", "%v", err)
		}
		fields = append(fields, "payload_base64")
	}
	switch {
	case len(fields) != 1:
		return nil, blame("", "needs exactly one of payload_json, payload_text and payload_base64")
	case len(payload) == 0:
		return nil, blame(fields[0], "is empty, and Iggy stores no empty payload: put at least one byte in payload_json, payload_text or payload_base64")
	}
	return payload, nil
}

// decodeBase64 takes either alphabet, with or without padding and line breaks: no text means different bytes in two of them.
func decodeBase64(text string) ([]byte, error) {
	encoding := base64.StdEncoding
	if strings.ContainsAny(text, "-_") {
		encoding = base64.URLEncoding
	}
	if !strings.Contains(text, "=") {
		encoding = encoding.WithPadding(base64.NoPadding)
	}
	data, err := encoding.DecodeString(text)
	if at, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return nil, fmt.Errorf("is not base64 (at character %d); encode it, or use payload_text for plain text", int64(at)+1)
	}
	return data, err
}

func parseID(text string) (id iggy.MessageID, _ *iggy.FieldError) {
	const longestDecimal = 39
	if iggy.AllDigits(text) && len(text) <= longestDecimal {
		if n, _ := new(big.Int).SetString(text, 10); n.BitLen() <= 8*len(id) {
			n.FillBytes(id[:])
			return id, nil
		}
	} else if parsed, err := uuid.Parse(text); err == nil {
		return iggy.MessageID(parsed), nil
	}
	return id, blame("id", "must be a UUID, or a decimal number below 2^128")
}

func (m *NewMessage) headers(into *iggy.Message) *iggy.FieldError {
	values, kinds := present(m.Headers), present(m.HeaderKinds)
	if m.RawHeaders != nil && *m.RawHeaders != "" {
		var err error
		if into.RawHeaders, err = decodeBase64(*m.RawHeaders); err != nil || len(values) > 0 {
			return blame("raw_headers", "must be base64, and cannot be combined with headers")
		}
	}
	for _, key := range slices.Sorted(maps.Keys(kinds)) {
		if _, ok := values[key]; !ok {
			return blame("header_kinds."+shorten(key), "is not among the headers")
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if iggy.CheckName(key) != nil {
			return blame("headers", "must have keys of 1 to %d bytes", iggy.MaxName)
		}
		kind, known := iggy.String, true
		if name, typed := kinds[key]; typed {
			kind, known = iggy.ParseFieldKind(name)
		}
		if !known {
			return blame("header_kinds."+key, "must be one of %s", strings.Join(iggy.FieldKindNames, ", "))
		}
		header, err := iggy.ParseField(key, kind, values[key])
		if err != nil {
			return blame("headers."+key, "%v", err)
		}
		into.Headers = append(into.Headers, header)
	}
	return nil
}
