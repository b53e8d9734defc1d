package matrix

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/chela/chela/plugins/internal/chat"
	"github.com/chela/chela/plugins/internal/web"
	"github.com/chela/chela/sdk/channel"
	"github.com/chela/chela/sdk/plainjson"
)

type object = map[string]any

// api calls the client-server API.
type api struct {
	chat.REST
	root, token string
}

func (a *api) useToken(token string) { a.token, a.Secrets = token, append(a.Secrets, token) }

// path escapes each segment, since ids come from other people.
func path(segments ...string) string {
	var out strings.Builder
	for _, segment := range segments {
		out.WriteString("/" + url.PathEscape(segment))
	}
	return "/_matrix/client/v3" + out.String()
}

// refusal is an error from the homeserver itself, rather than from the network or a proxy.
type refusal struct {
	status     int
	text       string
	retryAfter time.Duration
}

func (r *refusal) Error() string {
	return fmt.Sprintf("the homeserver refused (%d %s)", r.status, r.text)
}

// final reports whether the same request would be refused again.
func (r *refusal) final() bool {
	return r.status/100 == 4 && r.status != http.StatusUnauthorized && r.status != http.StatusTooManyRequests
}

// refused returns the refusal in an error, or an empty one.
func refused(err error) *refusal {
	r, _ := errors.AsType[*refusal](err)
	return cmp.Or(r, &refusal{})
}

// sendError tells the gateway whether and when to try again.
func sendError(err error) error {
	if r := refused(err); r.status != 0 {
		return &channel.SendError{Err: err, Permanent: r.final(), RetryAfter: r.retryAfter}
	}
	return err
}

// call decodes the answer into result, unless that is nil.
func (a api) call(ctx context.Context, method, path string, body, result any) error {
	return a.callWithin(ctx, chat.CallLimit, method, path, body, result)
}

func (a api) callWithin(ctx context.Context, limit time.Duration, method, path string, body, result any) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	request, err := chat.JSONRequest(ctx, method, a.root+path, body)
	if err != nil {
		return err
	}
	if method == http.MethodPut { // each has a transaction id, or sets a value
		web.MarkRepeatable(request)
	}
	return a.do(request, result)
}

func (a api) do(request *http.Request, result any) error {
	if a.token != "" {
		request.Header.Set("Authorization", "Bearer "+a.token)
	}
	answer, err := a.Do(request)
	if err != nil {
		return err
	}
	var failure struct {
		Code    string  `json:"errcode"`
		Text    string  `json:"error"`
		RetryMS float64 `json:"retry_after_ms"`
	}
	switch {
	case answer.Status == http.StatusOK && chat.Decode(answer.Body, cmp.Or[any](result, &struct{}{})):
		return nil
	case chat.Decode(answer.Body, &failure) && failure.Code != "", answer.Status == http.StatusTooManyRequests, answer.Status == http.StatusRequestEntityTooLarge:
		return &refusal{
			status: answer.Status, text: a.Excerpt(failure.Code + " " + failure.Text),
			retryAfter: cmp.Or(chat.Wait(failure.RetryMS/1000), answer.Seconds("Retry-After")),
		}
	}
	return fmt.Errorf("%s answered with HTTP %d and not as a homeserver does; if this lasts, check channels.matrix.homeserver", request.URL.Host, answer.Status)
}

// marshal is for values that always encode. Escaping HTML would only make events longer.
func marshal(value any) []byte {
	out, _ := plainjson.Marshal(value)
	return out
}

// textAt returns the string at a path in an object, or "".
func textAt(o object, keys ...string) string {
	for _, key := range keys[:len(keys)-1] {
		o, _ = o[key].(object)
	}
	text, _ := o[keys[len(keys)-1]].(string)
	return text
}
