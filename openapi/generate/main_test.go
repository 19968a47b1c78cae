package main

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"iggy-gateway/openapi"
)

func TestCommittedDocumentIsCurrent(t *testing.T) {
	document, err := generate("../..")
	require.NoError(t, err)
	committed := bytes.ReplaceAll(openapi.Document, []byte("\r\n"), []byte("\n"))
	require.True(t, bytes.Equal(committed, document), "openapi.json is stale: run go generate ./openapi")
}
