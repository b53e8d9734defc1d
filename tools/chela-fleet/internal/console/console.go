// Package console owns the files of a fleet's web console. They hold no secret and need no token:
// the page does everything through the admin API. The folder dist is built from web and the Control
// UI's kit by `npm run build`, and is committed so that building Chela takes only Go.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
	"strings"
)

//go:embed dist
var built embed.FS

// contentPolicy lets the page load only its own files, call only its own server, and parse no HTML.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the console at the root of a server.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", serve)
	return mux
}

func serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")

	name := path.Join("dist", r.URL.Path)
	if r.URL.Path == "/" {
		name = "dist/index.html"
	}
	if file, err := fs.Stat(built, name); err != nil || file.IsDir() {
		http.Error(w, "There is no such page. The console is at /.", http.StatusNotFound)
		return
	}
	header.Set("Cache-Control", "no-cache")
	// An asset's name has a hash of its content.
	if strings.HasPrefix(name, "dist/assets/") {
		header.Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, built, name)
}
