package server

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/chela/chela/sdk/plainjson"
	"github.com/chela/chela/tools/chela-fleet/internal/api"
	"github.com/chela/chela/tools/chela-fleet/internal/export"
)

const (
	maxAdminBody = 4 << 20
	// adminTimeout bounds every call but an export.
	adminTimeout = 2 * time.Minute
)

// answer serves a route whose answer is JSON.
func answer[Request, Answer any](s *Server, mux *http.ServeMux, route api.Route[Request, Answer], serve func(context.Context, api.Token, Request) (Answer, error)) {
	handle(s, mux, route, func(w http.ResponseWriter, r *http.Request, by api.Token, request Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), adminTimeout)
		defer cancel()
		result, err := serve(ctx, by, request)
		if ctx.Err() != nil && err != nil {
			return &api.Error{Status: http.StatusServiceUnavailable, Message: fmt.Sprintf("the call took longer than the limit of %v; ask for less", adminTimeout)}
		} else if err == nil {
			writeJSON(w, http.StatusOK, result)
		}
		return err
	})
}

// handle checks the caller's token and role, and only then reads the request.
func handle[Request, Answer any](s *Server, mux *http.ServeMux, route api.Route[Request, Answer], serve func(http.ResponseWriter, *http.Request, api.Token, Request) error) {
	mux.HandleFunc(route.Method+" "+api.Prefix+route.Path, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		var request Request
		by, err := s.authorize(r, route.Needs)
		if err == nil {
			err = decode(w, r, &request)
		}
		if err == nil {
			err = serve(w, r, by, request)
		}
		if err == nil {
			return
		}
		refusal, ok := errors.AsType[*api.Error](err)
		if !ok {
			_ = s.logged(r.Context(), route.Path, err)
			refusal = &api.Error{Status: http.StatusServiceUnavailable, Message: "the server cannot answer now; its log says why"}
		}
		writeJSON(w, refusal.Status, refusal)
	})
}

// secretOf returns the secret of a request's token, or "".
func secretOf(r *http.Request) string {
	_, secret, _ := api.ParseToken(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	return secret
}

func (s *Server) authorize(r *http.Request, needs api.Role) (api.Token, error) {
	secret := secretOf(r)
	if secret == "" {
		return api.Token{}, &api.Error{Status: http.StatusUnauthorized, Message: "the call needs an admin's or a read-only token, as \"Authorization: Bearer TOKEN\""}
	}
	ctx, cancel := context.WithTimeout(r.Context(), databaseTimeout)
	defer cancel()
	token, err := s.store.Authenticate(ctx, secret)
	if err == nil && needs == api.Admin && token.Role != api.Admin {
		err = &api.Error{Status: http.StatusForbidden, Message: fmt.Sprintf("the token %s is read-only; this needs an admin's", token.Name)}
	}
	return token, err
}

func decode(w http.ResponseWriter, r *http.Request, into any) error {
	if r.Method != http.MethodPost {
		return api.DecodeQuery(r.URL.RawQuery, into)
	}
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxAdminBody))
	// A misspelt expiresAt must not give a token that never expires.
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return &api.Error{Status: http.StatusRequestEntityTooLarge, Message: fmt.Sprintf("the request is larger than the limit of %d MiB", maxAdminBody>>20)}
	} else if err != nil && !errors.Is(err, io.EOF) {
		return api.Invalid("the request cannot be read: %.200v", err)
	}
	return nil
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = plainjson.NewEncoder(w).Encode(value) // It fails only when the caller has gone.
}

// download notes its first bytes, until which an error can still be an answer.
type download struct {
	http.ResponseWriter
	started bool
}

func (d *download) Write(data []byte) (int, error) {
	d.started = true
	return d.ResponseWriter.Write(data)
}

func (s *Server) export(w http.ResponseWriter, r *http.Request, by api.Token, request api.Export) error {
	format, err := export.For(request)
	if err != nil {
		return err
	}
	entries := s.store.Entries(r.Context(), request.Filter, format.Order)
	if request.Format == api.Signed {
		g, err := s.store.Gateway(r.Context(), request.Gateway)
		if err != nil {
			return err
		} else if g.Ledger.SignedThrough == 0 {
			return api.Conflict("%s has not sent a signed entry yet; the format %s gives what it has sent", g.Name, api.Chain)
		}
		entries = export.Through(g.Ledger.SignedThrough, entries)
	}
	if err := s.store.Record(r.Context(), by.Name, "ledger.export", request.Gateway, api.EncodeQuery(request)); err != nil {
		return err
	}
	w.Header().Set("Content-Type", format.MediaType)
	w.Header().Set("Content-Disposition", `attachment; filename="ledger.`+format.Extension+`"`)
	file := &download{ResponseWriter: w}
	buffered := bufio.NewWriterSize(file, 64<<10)
	if err = format.Write(buffered, entries); err == nil {
		err = buffered.Flush()
	}
	if err != nil && file.started {
		_ = s.logged(r.Context(), api.ExportLedger.Path, err)
		// A file that ended cleanly would be taken for the whole.
		panic(http.ErrAbortHandler)
	} else if err != nil {
		w.Header().Del("Content-Disposition")
	}
	return err
}
