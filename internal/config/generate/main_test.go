package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"iggy-gateway/internal/schema"
)

const published = "../../docs/gateway.schema.json"

func TestTheSchemaIsFreshAndFitsTheFile(t *testing.T) {
	t.Chdir("..")
	want, err := generate()
	require.NoError(t, err)
	path, err := filepath.Abs(published)
	require.NoError(t, err)
	compiled, err := schema.Compile("", "", path, os.ReadFile)
	require.NoError(t, err)
	require.Equal(t, string(want), string(compiled.Text), "run go generate ./internal/config")

	fieldsAtFault := func(text []byte) (fields []string) {
		var file map[string]any
		require.NoError(t, yaml.Unmarshal(text, &file))
		asJSON, err := json.Marshal(file)
		require.NoError(t, err)
		for _, fault := range compiled.Check(asJSON) {
			fields = append(fields, fault.Field)
		}
		return fields
	}
	sample, err := os.ReadFile("testdata/version1/gateway.yaml")
	require.NoError(t, err)
	require.Equal(t, []string{"payload.hooks.mail.secret"}, fieldsAtFault(sample), "only a secret that YAML takes for a number is worth a warning")
	require.Equal(t, []string{"payload.hook", "payload.schemas[0].file"}, fieldsAtFault([]byte("hook: {}\nschemas: [{stream: s, topic: t}]")))
}
