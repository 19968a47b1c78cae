package filter

import (
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
	"github.com/tidwall/gjson"
)

// CEL counts one step for a look at a member, however large the object. These bound the rest of that work.
const (
	deepestJSON = 64
	// mostElements bounds an array, and an object that is needed whole.
	mostElements = 100_000
)

// An allowance is a number of bytes of JSON that may still be passed over.
type allowance int

func allowanceFor(size int) allowance { return allowance(4<<20 + 16*size) }

func (a *allowance) spend(bytes int) {
	*a -= allowance(bytes)
	if *a < 0 {
		abandon()
	}
}

// abandon ends an evaluation in the way that CEL's own limits do. The message does not match.
// A failed value would not do: has() and == take some for an answer, which a ! then turns into a match.
func abandon() {
	panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: "the JSON is too large or too deep"})
}

// jsonValue turns JSON that lies so many levels deep into a CEL value. It does not validate.
func jsonValue(parsed gjson.Result, depth int, left *allowance) ref.Val {
	switch {
	case !parsed.Exists():
		return errNotJSON
	case parsed.IsObject():
		return lazyMap[*jsonContainer]{&jsonContainer{parsed.Raw, depth, left}}
	case parsed.IsArray():
		return (&jsonContainer{parsed.Raw, depth, left}).list()
	case parsed.IsBool():
		return types.Bool(parsed.Bool())
	case parsed.Type == gjson.String:
		return types.String(parsed.Str)
	case parsed.Type == gjson.Number:
		return jsonNumber(parsed)
	default:
		return types.NullValue
	}
}

// jsonNumber keeps all 64 bits of an integer.
func jsonNumber(parsed gjson.Result) ref.Val {
	if n, err := strconv.ParseInt(parsed.Raw, 10, 64); err == nil {
		return types.Int(n)
	}
	if n, err := strconv.ParseUint(parsed.Raw, 10, 64); err == nil {
		return types.Uint(n)
	}
	return types.Double(parsed.Num)
}

// A jsonContainer is the text of an object or an array.
type jsonContainer struct {
	text  string
	depth int
	left  *allowance
}

func (c *jsonContainer) each(visit func(name string, value gjson.Result)) {
	if c.depth >= deepestJSON {
		abandon()
	}
	c.left.spend(len(c.text))
	gjson.Result{Type: gjson.JSON, Raw: c.text}.ForEach(func(name, value gjson.Result) bool {
		visit(name.Str, value)
		return true
	})
}

// find takes the last of a repeated name, as a browser's JSON.parse does.
func (c *jsonContainer) find(wanted string) (ref.Val, bool) {
	var last gjson.Result
	c.each(func(name string, value gjson.Result) {
		if name == wanted {
			last = value
		}
	})
	if !last.Exists() {
		return nil, false
	}
	return jsonValue(last, c.depth+1, c.left), true
}

// element is for the one that has so many before it, in a container that is decoded whole.
func (c *jsonContainer) element(value gjson.Result, before int) ref.Val {
	const costOfDecoding = 16
	if before == mostElements {
		abandon()
	}
	c.left.spend(costOfDecoding)
	return jsonValue(value, c.depth+1, c.left)
}

func (c *jsonContainer) all() traits.Mapper {
	byName := map[ref.Val]ref.Val{}
	c.each(func(name string, value gjson.Result) { byName[types.String(name)] = c.element(value, len(byName)) })
	return types.NewRefValMap(types.DefaultTypeAdapter, byName)
}

func (c *jsonContainer) list() ref.Val {
	var elements []ref.Val
	c.each(func(_ string, value gjson.Result) { elements = append(elements, c.element(value, len(elements))) })
	return types.NewRefValList(types.DefaultTypeAdapter, elements)
}
