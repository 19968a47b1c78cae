// Command generate writes the OpenAPI 3.0 document from the swag annotations.
//
//	generate PROJECT_ROOT OUTPUT
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"
	"github.com/swaggo/swag"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: generate PROJECT_ROOT OUTPUT")
	}
	document, err := generate(os.Args[1])
	if err == nil {
		err = os.WriteFile(os.Args[2], document, 0o600) //nolint:gosec // Whoever runs the generator names the file.
	}
	if err != nil {
		log.Fatal(err)
	}
}

func generate(root string) ([]byte, error) {
	parser := swag.New(swag.SetStrict(true), swag.SetDebugger(log.New(io.Discard, "", 0)))
	parser.RequiredByDefault = true
	if err := parser.ParseAPIMultiSearchDir([]string{filepath.Join(root, "api"), filepath.Join(root, "translate")}, "api.go", 0); err != nil {
		return nil, fmt.Errorf("reading the annotations: %w", err)
	}
	text, err := json.Marshal(parser.GetSwagger())
	if err != nil {
		return nil, err
	}
	var swagger openapi2.T
	if err := json.Unmarshal(text, &swagger); err != nil {
		return nil, err
	}
	doc, err := openapi2conv.ToV3(&swagger)
	if err != nil {
		return nil, fmt.Errorf("converting to OpenAPI 3: %w", err)
	}
	descriptions, err := describeShapes(filepath.Join(root, "translate"))
	if err != nil {
		return nil, fmt.Errorf("reading the doc comments: %w", err)
	}
	if err := refine(doc, descriptions); err != nil {
		return nil, err
	}

	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(doc); err != nil {
		return nil, err
	}
	loaded, err := openapi3.NewLoader().LoadFromData(out.Bytes())
	if err == nil {
		err = loaded.Validate(context.Background())
	}
	return out.Bytes(), err
}
