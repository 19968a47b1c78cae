package translate

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/produce"
)

// secretHeaders are never stored.
var secretHeaders = []string{"authorization", "proxy-authorization", "cookie", "iggy-gateway-hop"}

// QueryTarget reads the key or partition_id of a query.
func QueryTarget(q *Query) (iggy.Partitioning, error) {
	target, fault := targetOf(parameter(q, "key", verbatim), parameter(q, "partition_id", whole[uint32]))
	if fault != nil {
		return target, iggy.Invalid(iggy.InvalidField, fault.Field, "%s", fault.Message)
	}
	return target, q.Err()
}

// RawMessage makes a batch of one from a request's body and headers.
func RawMessage(body []byte, header http.Header, q *Query) (produce.Batch, error) {
	target, err := QueryTarget(q)
	if err != nil {
		return produce.Batch{}, err
	}
	if len(body) == 0 {
		return produce.Batch{}, iggy.Errorf(iggy.InvalidMessage, "The body is empty, and Iggy stores no empty payload. Send at least one byte.")
	}
	list, _ := q.Text("keep_headers")
	keep := strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || r == ' ' })
	if i := slices.IndexFunc(keep, func(name string) bool { return slices.Contains(secretHeaders, name) }); i >= 0 {
		return produce.Batch{}, iggy.Invalid(iggy.InvalidField, "keep_headers", "cannot name %s, which holds a credential", keep[i])
	}
	message := iggy.Message{Payload: body}
	for _, canonical := range slices.Sorted(maps.Keys(header)) {
		name, value := strings.ToLower(canonical), strings.Join(header[canonical], ", ")
		if value == "" || name != "content-type" && !strings.HasPrefix(name, "ce-") && !slices.Contains(keep, name) {
			continue
		}
		field := iggy.StringField(name, value)
		if !field.Valid() {
			return produce.Batch{}, iggy.Invalid(iggy.InvalidMessage, shorten(name), "cannot be kept: Iggy's headers hold 1 to %d bytes of UTF-8", iggy.MaxName)
		}
		message.Headers = append(message.Headers, field)
	}
	return produce.Batch{Messages: []iggy.Message{message}, Targets: []iggy.Partitioning{target}}, nil
}
