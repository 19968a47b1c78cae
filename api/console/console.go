// Package console serves the web console, static files that use nothing but the public API, and the module for pages.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"strings"
)

//go:embed static
var files embed.FS

// policy keeps the page from loading or running anything but its own files, whatever a name or a payload holds.
const policy = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Serve answers a request under /console, and reports false if there is no such file.
func Serve(w http.ResponseWriter, r *http.Request) bool {
	name := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/console"), "/")
	if name == "" {
		name = "index.html"
	}
	return serveFile(w, name)
}

// ServeClient answers with the module that follows a feed.
func ServeClient(w http.ResponseWriter) { serveFile(w, "client.js") }

func serveFile(w http.ResponseWriter, name string) bool {
	content, err := fs.ReadFile(files, "static/"+name)
	if err != nil {
		return false
	}
	types := map[string]string{"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
	header := w.Header()
	header.Set("Content-Type", types[name[strings.LastIndexByte(name, '.')+1:]]+"; charset=utf-8")
	header.Set("Content-Security-Policy", policy)
	header.Set("Cache-Control", "no-cache")
	_, _ = w.Write(content) //nolint:gosec // It is an embedded file, whichever the path picks.
	return true
}
