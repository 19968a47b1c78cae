package schema

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"iggy-gateway/internal/iggy"
)

// MostFaults bounds those that are reported.
const MostFaults = 20

// A decoded payload is many times its size, so only a few large ones are checked at a time.
const largePayload = 64 << 10

var largeLane = make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1))

// Check returns how a payload breaks the Schema, if it does. Each field is a path such as payload.items[0].sku.
func (s *Schema) Check(payload []byte) []iggy.FieldError {
	if len(payload) > largePayload {
		largeLane <- struct{}{}
		defer func() { <-largeLane }()
	}
	decoded, err := decode(payload)
	if err != nil {
		return []iggy.FieldError{{Field: rootField, Message: shortened(err.Error())}}
	}
	violation, violated := errors.AsType[*jsonschema.ValidationError](s.compiled.Validate(decoded))
	if !violated {
		return nil
	}
	found := report{payload: decoded}
	found.add(violation)
	slices.SortStableFunc(found.faults, func(a, b iggy.FieldError) int { return cmp.Compare(a.Field, b.Field) })
	return found.faults
}

const rootField = "payload"

type report struct {
	payload value
	faults  []iggy.FieldError
}

var english = message.NewPrinter(language.English)

func (r *report) add(violation *jsonschema.ValidationError) {
	if len(r.faults) == MostFaults {
		return
	}
	path := r.pathTo(violation.InstanceLocation)
	switch broken := violation.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf: // which only gather their causes
		for _, cause := range violation.Causes {
			r.add(cause)
		}
	case *kind.Required:
		r.blameMembers(path, broken.Missing, "is required")
	case *kind.AdditionalProperties:
		r.blameMembers(path, broken.Properties, "is not allowed")
	case *kind.FalseSchema:
		r.blame(path, "is not allowed")
	default:
		r.blame(path, "is wrong: "+broken.LocalizedString(english))
	}
}

func (r *report) blameMembers(path string, names []string, why string) {
	for _, name := range names {
		r.blame(path+"."+name, why)
	}
}

func (r *report) blame(path, why string) {
	if len(r.faults) < MostFaults {
		r.faults = append(r.faults, iggy.FieldError{Field: shortened(path), Message: shortened(why)})
	}
}

// pathTo follows the payload, since only that tells an index from a name that is a number.
func (r *report) pathTo(steps []string) string {
	path, here := rootField, r.payload
	for _, step := range steps {
		switch container := here.(type) {
		case []value:
			index, _ := strconv.Atoi(step) // the library has written it
			path, here = path+"["+step+"]", container[index]
		case map[string]value:
			path, here = path+"."+step, container[step]
		}
	}
	return path
}

// shortened keeps a payload's long names and values out of a reply.
func shortened(text string) string {
	const longest = 300
	if len(text) <= longest {
		return text
	}
	return strings.ToValidUTF8(text[:longest], "") + "…"
}
