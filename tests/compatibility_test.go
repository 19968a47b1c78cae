package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/openapi"
	"iggy-gateway/translate"
)

// Each folder of testdata has what programs were written against in one release, as far as that is new.
// Add a folder for a later one; never edit one.

// released returns a file as each release had it, by its path.
func released(t *testing.T, name string) map[string]string {
	t.Helper()
	paths, err := filepath.Glob("testdata/v*/" + name)
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	files := map[string]string{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		files[path] = string(data)
	}
	return files
}

func loadDocument(t *testing.T, data []byte) *openapi3.T {
	t.Helper()
	doc, err := openapi3.NewLoader().LoadFromData(data)
	require.NoError(t, err)
	return doc
}

// comparison lists what a program that was written for one OpenAPI document would miss in another.
type comparison struct{ breaks []string }

func breaksBetween(old, now *openapi3.T) []string {
	var c comparison
	for path, item := range old.Paths.Map() {
		for method, was := range item.Operations() {
			var is *openapi3.Operation
			if current := now.Paths.Value(path); current != nil {
				is = current.GetOperation(method)
			}
			if c.kept(method+" "+path, is != nil) {
				c.operation(was, is)
			}
		}
	}
	for name := range old.Components.SecuritySchemes {
		c.kept("security scheme "+name, now.Components.SecuritySchemes[name] != nil)
	}
	return c.breaks
}

func (c *comparison) check(holds bool, where, format string, args ...any) bool {
	if !holds {
		c.breaks = append(c.breaks, where+" "+fmt.Sprintf(format, args...))
	}
	return holds
}

func (c *comparison) kept(where string, exists bool) bool {
	return c.check(exists, where, "is withdrawn")
}

func (c *comparison) same(where, what string, was, is any) bool {
	return c.check(reflect.DeepEqual(was, is), where, "has another %s: %v, not %v", what, is, was)
}

func (c *comparison) operation(was, is *openapi3.Operation) {
	id := was.OperationID
	c.same(id, "operationId", id, is.OperationID)
	c.same(id, "tag", was.Tags, is.Tags) // which names a generated client's class
	c.same(id, "security", was.Security, is.Security)
	for i, p := range was.Parameters {
		where, current := id+" parameter "+p.Value.Name, is.Parameters.GetByInAndName(p.Value.In, p.Value.Name)
		if c.kept(where, current != nil) {
			c.schema(where, p.Value.Schema, current.Schema, true)
			c.check(i < len(is.Parameters) && is.Parameters[i].Value == current, where, "has moved among a generated method's arguments")
		}
	}
	for _, p := range is.Parameters {
		before := was.Parameters.GetByInAndName(p.Value.In, p.Value.Name)
		c.check(!p.Value.Required || before != nil && before.Required, id+" parameter "+p.Value.Name, "is newly required")
	}
	if was.RequestBody != nil && c.kept(id+" body", is.RequestBody != nil) {
		c.content(id+" body", was.RequestBody.Value.Content, is.RequestBody.Value.Content, true)
	}
	if is.RequestBody != nil && is.RequestBody.Value.Required {
		c.check(was.RequestBody != nil && was.RequestBody.Value.Required, id+" body", "is newly required")
	}
	for status, response := range was.Responses.Map() {
		where, current := id+" "+status, is.Responses.Value(status)
		if !c.kept(where, current != nil) {
			continue
		}
		c.content(where, response.Value.Content, current.Value.Content, false)
		for name := range response.Value.Headers {
			c.kept(where+" header "+name, current.Value.Headers[name] != nil)
		}
	}
}

func (c *comparison) content(where string, was, is openapi3.Content, request bool) {
	for mediaType, content := range was {
		if c.kept(where+" "+mediaType, is[mediaType] != nil) {
			c.schema(where, content.Schema, is[mediaType].Schema, request)
		}
	}
}

// schema requires that a request's still accepts all that it did, and that a reply's still promises all that it did.
func (c *comparison) schema(where string, wasRef, isRef *openapi3.SchemaRef, request bool) {
	if wasRef == nil || !c.kept(where, isRef != nil) {
		return
	}
	was, is := wasRef.Value, isRef.Value
	c.same(where, "schema name", wasRef.Ref, isRef.Ref)
	c.same(where, "type", was.Type.Slice(), is.Type.Slice())
	c.same(where, "format", was.Format, is.Format)
	narrower, wider := is, was
	if request {
		narrower, wider = was, is
	}
	c.check(wider.Nullable || !narrower.Nullable, where, "differs in whether it can be null")
	for _, field := range wider.Required {
		c.check(slices.Contains(narrower.Required, field), where+"."+field, "differs in whether it is required")
	}
	if request {
		c.bounds(where, was, is)
	}
	for field, property := range was.Properties {
		c.schema(where+"."+field, property, is.Properties[field], request)
	}
	c.schema(where+"[]", was.Items, is.Items, request)
	c.schema(where+".*", was.AdditionalProperties.Schema, is.AdditionalProperties.Schema, request)
	if c.same(where, "number of parts", len(was.AllOf), len(is.AllOf)) {
		for i := range was.AllOf {
			c.schema(where, was.AllOf[i], is.AllOf[i], request)
		}
	}
}

func (c *comparison) bounds(where string, was, is *openapi3.Schema) {
	c.check(is.Enum == nil || was.Enum != nil, where, "is newly limited to some values")
	for _, value := range was.Enum {
		c.kept(fmt.Sprint(where, " value ", value), is.Enum == nil || slices.Contains(is.Enum, value))
	}
	lower := is.Min == nil || was.Min != nil && *is.Min <= *was.Min
	upper := is.Max == nil || was.Max != nil && *is.Max >= *was.Max
	longest := is.MaxLength == nil || was.MaxLength != nil && *is.MaxLength >= *was.MaxLength
	c.check(lower && upper && longest && is.MinLength <= was.MinLength && is.MinItems <= was.MinItems, where, "has narrower bounds")
}

func TestNothingInAReleasedDocumentIsWithdrawnOrRetyped(t *testing.T) {
	t.Parallel()
	current := loadDocument(t, openapi.Document)
	for path, document := range released(t, "openapi.json") {
		assert.Empty(t, breaksBetween(loadDocument(t, []byte(document)), current), path)
	}
}

func TestTheComparisonOfDocumentsSeesBreaks(t *testing.T) {
	t.Parallel()
	const messages = "/streams/{stream}/topics/{topic}/messages"
	schema := func(doc *openapi3.T, name string) *openapi3.Schema { return doc.Components.Schemas[name].Value }
	old := loadDocument(t, openapi.Document)
	for want, damage := range map[string]func(*openapi3.T){
		"GET /me is withdrawn":              func(doc *openapi3.T) { doc.Paths.Delete("/me") },
		"readTopic has another operationId": func(doc *openapi3.T) { doc.Paths.Value(messages).Get.OperationID = "read" },
		"parameter cursor is withdrawn": func(doc *openapi3.T) {
			doc.Paths.Value(messages).Get.Parameters.GetByInAndName("query", "cursor").Name = "at"
		},
		"parameter wait is newly required": func(doc *openapi3.T) {
			doc.Paths.Value(messages).Get.Parameters.GetByInAndName("query", "wait").Required = true
		},
		"sendMessages 409 is withdrawn":         func(doc *openapi3.T) { doc.Paths.Value(messages).Post.Responses.Delete("409") },
		"messages[].offset is withdrawn":        func(doc *openapi3.T) { delete(schema(doc, "Message").Properties, "offset") },
		"messages[].id has another type":        func(doc *openapi3.T) { schema(doc, "Message").Properties["id"] = openapi3.NewInt64Schema().NewRef() },
		"id differs in whether it is required":  func(doc *openapi3.T) { schema(doc, "Message").Required = nil },
		"key differs in whether it is required": func(doc *openapi3.T) { schema(doc, "NewMessage").Required = []string{"key"} },
		"value json is withdrawn":               func(doc *openapi3.T) { schema(doc, "PollRequest").Properties["format"].Value.Enum = []any{"auto"} },
		"count has narrower bounds":             func(doc *openapi3.T) { schema(doc, "PollRequest").Properties["count"].Value.WithMax(5) },
	} {
		damaged := loadDocument(t, openapi.Document)
		damage(damaged)
		assert.Contains(t, strings.Join(breaksBetween(old, damaged), "\n"), want)
	}
}

func TestReleasedErrorCodesKeepTheirStatus(t *testing.T) {
	t.Parallel()
	for path, codes := range released(t, "codes.txt") {
		for line := range strings.Lines(codes) {
			code, status, _ := strings.Cut(strings.TrimSpace(line), " ")
			assert.Equal(t, status, fmt.Sprint(translate.Statuses[iggy.Code(code)]), "%s of %s", code, path)
		}
	}
}

func TestAReleasedExportIsImportedWhole(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		const content = "..#.{id,headers,header_kinds,payload_json,payload_text,payload_base64}"
		for path, file := range released(t, "export.jsonl") {
			topic := w.topic(1)
			w.do("POST", fmt.Sprint(topic, "/messages/lines?envelope=true&partition_id=", w.first), file).is(201)
			require.Equal(t, gjson.Get(file, content).Raw, w.get(topic+"/messages/lines").json(content).Raw, path)
		}
	})
}
