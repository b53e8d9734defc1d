package wire

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const (
	nonceHeader     = "Chela-Nonce"
	signatureHeader = "Chela-Signature"
	// minSecret is the length of what NewSecret returns.
	minSecret = 26
)

// exchange is one request and its answer.
type exchange struct {
	path, secret, nonce string
	request, answer     []byte
	status              int
}

// message is what the server signs. It has the secret, so that one gateway's answer is no use to another.
func (e exchange) message() []byte {
	return fmt.Appendf(nil, "chela-fleet-answer-v1\n%s\n%x\n%x\n%x\n%d\n%x",
		e.path, sha256.Sum256([]byte(e.secret)), sha256.Sum256([]byte(e.nonce)), sha256.Sum256(e.request), e.status, sha256.Sum256(e.answer))
}

// Handle serves a route on mux, and signs its answers with key. It is for serve to say whether a
// gateway has the secret. Any error but an [*Error] is sent as [Unavailable], without its text.
func (r Route[Request, Answer]) Handle(mux *http.ServeMux, key ed25519.PrivateKey, serve func(ctx context.Context, secret string, request Request) (Answer, error)) {
	mux.HandleFunc("POST "+string(r), func(w http.ResponseWriter, req *http.Request) {
		e := exchange{path: string(r), nonce: req.Header.Get(nonceHeader), status: http.StatusOK}
		e.secret, _ = strings.CutPrefix(req.Header.Get("Authorization"), "Bearer ")
		var request Request
		var answer Answer
		err := e.read(http.MaxBytesReader(w, req.Body, MaxBody), &request)
		if err == nil {
			answer, err = serve(req.Context(), e.secret, request)
		}
		if err == nil {
			e.answer, err = json.Marshal(answer)
		}
		if err != nil {
			refusal, ok := errors.AsType[*Error](err)
			if !ok {
				refusal = &Error{Unavailable, "the server cannot answer now; its log says why"}
			}
			e.status = refusal.Code.status()
			e.answer, _ = json.Marshal(refusal) // Two strings can always be encoded.
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set(signatureHeader, base64.StdEncoding.EncodeToString(ed25519.Sign(key, e.message())))
		w.WriteHeader(e.status)
		_, _ = w.Write(e.answer) // A gateway that misses its answer asks again.
	})
}

func (e *exchange) read(body io.Reader, request any) (err error) {
	e.request, err = io.ReadAll(body)
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return &Error{TooLarge, fmt.Sprintf("the request is larger than the limit of %d MiB", MaxBody>>20)}
	} else if err != nil {
		return err
	}
	if len(e.secret) < minSecret {
		return &Error{Unknown, "the request has no gateway's secret"}
	}
	if err := json.Unmarshal(e.request, request); err != nil {
		return &Error{Invalid, fmt.Sprintf("the request cannot be read: %.200v", err)}
	}
	return nil
}

func (c Code) status() int {
	switch c {
	case Unavailable:
		return http.StatusServiceUnavailable
	case BadToken, Unknown:
		return http.StatusUnauthorized
	case Revoked:
		return http.StatusForbidden
	case TooLarge:
		return http.StatusRequestEntityTooLarge
	default:
		return http.StatusBadRequest
	}
}
