// Package console serves the web console: static files that call the public API
// from the browser, with the visitor's own token.
//
// It must never serve data of the cluster itself, because its routes need no
// credentials, and its pages must never load anything from another origin.
package console

import (
	"embed"
	"net/http"
	"path"
)

//go:embed index.html assets
var files embed.FS

// policy lets a page use only the node's own files and API. With no trusted
// types, the browser also refuses every way of turning text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Register adds the page at / and its files under /assets/.
func Register(mux *http.ServeMux) {
	mux.HandleFunc("GET /{$}", serve)
	mux.HandleFunc("GET /assets/", serve)
}

func serve(w http.ResponseWriter, req *http.Request) {
	name := req.URL.Path
	if name != "/" && path.Ext(name) == "" {
		http.NotFound(w, req) // a directory, which would be listed
		return
	}
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	// An upgraded node must not meet the modules of the last version.
	header.Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, req, files, name)
}
