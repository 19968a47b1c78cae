// Package openapi holds the API's OpenAPI document and the page that shows it.
package openapi

import (
	_ "embed"
	"net/http"
	"sync"

	"github.com/swaggest/swgui/v5emb"
)

//go:generate go run ./generate .. openapi.json

// Document is generated from the annotations in package api.
//
//go:embed openapi.json
var Document []byte

// Page returns the handler of /docs and the files under it, which work offline.
var Page = sync.OnceValue(func() http.Handler { return v5emb.New("iggy-gateway", "/openapi.json", "/docs/") })
