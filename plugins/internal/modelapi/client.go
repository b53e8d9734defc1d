// Package modelapi is what the bundled model plugins share: the HTTP exchange with its limits, the
// reading of streams, and the wording of failures. Every failure is a [model.Error] whose message
// gives the cause and the fix, and holds no credential.
package modelapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/chela/chela/plugins/internal/web"
	"github.com/chela/chela/sdk/model"
	"github.com/chela/chela/sdk/plainjson"
)

const (
	// defaultSilence is long because a model may think, or a CPU read the prompt, before a byte is sent.
	defaultSilence = 5 * time.Minute
	// usageWait is how long the token counts may lag behind the end of the answer.
	usageWait = 5 * time.Second
	// drainWait is how long the end of the body is awaited, so that the connection can be reused.
	drainWait     = 100 * time.Millisecond
	maxErrorBytes = 64 << 10
	maxBodyBytes  = 256 << 20
)

var errSilent = errors.New("the provider went silent")

// Client reaches the providers of one API. Set its exported fields before the first call.
type Client struct {
	HTTP *http.Client
	// Name names the API, and AddressHint ends the sentence "Its baseUrl usually ...".
	Name, AddressHint string
	// Path is added to a provider's baseUrl, in place of Strip if the baseUrl ends with that.
	Path, Strip string
	// Authorize sets the headers that carry the key, which may be empty. Nil sends a bearer token.
	Authorize func(header http.Header, key string)
	Presets   []model.Preset

	// learned maps a route to the quirks that its server has asked for.
	learned sync.Map
}

type route struct {
	baseURL, model string
	thinking       model.Thinking
}

// Call is one request on its way to one provider.
type Call struct {
	*model.Request
	Endpoint *url.URL
	client   *Client
}

// Quirks are changes to a request that a server asks for by name when it refuses one. They follow
// the model rather than the provider, and change too often to keep in a table.
type Quirks uint16

// The quirks of every API. An API's own start at OwnQuirk.
const (
	OmitTemperature Quirks = 1 << iota
	// ForgetReasoning is about one conversation, and so is not remembered for the model.
	ForgetReasoning
	firstThinkingStep
	// thinkingSteps has a bit for each refusal of a level. No level is more than four steps from none.
	thinkingSteps = OwnQuirk - firstThinkingStep
	OwnQuirk      = firstThinkingStep << 4
)

// Exchange is how an API writes one request and reads its answer.
type Exchange struct {
	// Body returns the value to send as JSON.
	Body func(Quirks) any
	// Correct returns the quirks that a refusal of the request asks for.
	Correct func(*Refusal) Quirks
	// Read consumes an answer. It may call finishing when only the token counts are left to come.
	Read func(body io.Reader, sent Quirks, finishing func()) (model.Response, error)
}

// Call works out where a request goes.
func (c *Client) Call(request *model.Request) (*Call, error) {
	call := &Call{Request: request, client: c}
	base, ok := web.ParseURL(request.Provider.BaseURL)
	if !ok {
		return nil, failure(model.BadRequest, "The provider %q has no usable address; set %s to an http or https URL, which usually %s.",
			request.Provider.ID, call.setting("baseUrl"), c.AddressHint)
	}
	base.Path = strings.TrimSuffix(strings.TrimSuffix(strings.TrimRight(base.Path, "/"), c.Path), c.Strip) + c.Path
	call.Endpoint = base
	return call, nil
}

// Do sends the request, again with each correction that the server asks for, and reads the answer.
func (c *Call) Do(ctx context.Context, e Exchange) (model.Response, error) {
	key := route{c.Provider.BaseURL, c.Model.ID, c.Model.Thinking}
	stored, _ := c.client.learned.Load(key)
	known, _ := stored.(Quirks)
	// Each round adds a quirk, and there are only a few.
	for tried := known; ; {
		response, err := c.exchange(ctx, e, tried)
		refused, isRefusal := errors.AsType[*Refusal](err)
		if !isRefusal {
			if tried &^= ForgetReasoning; err == nil && tried != known {
				c.client.learned.Store(key, tried)
			}
			return response, err
		}
		var asked Quirks
		if refused.status == http.StatusBadRequest || refused.status == http.StatusUnprocessableEntity {
			if asked = e.Correct(refused); refused.Mentions("temperature") && refused.Mentions("unsupported", "not support", "deprecated") {
				asked |= OmitTemperature
			}
			if asked&^tried == 0 {
				asked = c.nextThinking(refused, tried)
			}
		}
		if asked&^tried == 0 {
			return model.Response{}, c.explain(refused)
		}
		tried |= asked
	}
}

// exchange posts the body and reads the answer. When the server turns the request down, before any
// of the answer has been written, the error is a [Refusal].
func (c *Call) exchange(ctx context.Context, e Exchange, quirks Quirks) (model.Response, error) {
	body, err := plainjson.Marshal(e.Body(quirks))
	if err != nil {
		return model.Response{}, failure(model.BadRequest, "The request to %s could not be written (%v); /new starts a fresh session.", c.name(), err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watch := &watchdog{limit: c.silence(), timer: time.AfterFunc(c.silence(), func() { cancel(errSilent) })}
	defer watch.timer.Stop()

	request, err := c.httpRequest(ctx, body)
	if err != nil {
		return model.Response{}, c.unreachable(ctx, err)
	}
	response, err := c.client.HTTP.Do(request)
	if err != nil {
		return model.Response{}, c.unreachable(ctx, err)
	}
	defer response.Body.Close()
	watch.body = io.LimitReader(response.Body, maxBodyBytes)
	if response.StatusCode != http.StatusOK {
		// The status is enough to go on, so a body that breaks off is used as far as it came.
		text, _ := io.ReadAll(io.LimitReader(watch, maxErrorBytes))
		return model.Response{}, readRefusal(response.StatusCode, response.Header, text)
	}

	answer, err := e.Read(watch, quirks, func() { watch.limit = min(watch.limit, usageWait) })
	if err != nil {
		return model.Response{}, c.interrupted(ctx, err)
	}
	watch.timer.Reset(drainWait)
	_, _ = io.CopyN(io.Discard, response.Body, maxErrorBytes)
	return answer, nil
}

func (c *Call) httpRequest(ctx context.Context, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.Endpoint.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "text/event-stream, application/json")
	request.Header.Set("User-Agent", "chela")
	web.MarkRepeatable(request)
	if key := strings.TrimSpace(c.Provider.APIKey); c.client.Authorize != nil {
		c.client.Authorize(request.Header, key)
	} else if key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	for name, value := range c.Provider.Headers {
		request.Header.Set(name, strings.TrimSpace(value))
	}
	return request, nil
}

func (c *Call) silence() time.Duration { return cmp.Or(c.Provider.Timeout, defaultSilence) }

// watchdog is a body whose timer fires when one read has waited for too long. Time that is spent
// handing the answer to a slow gateway does not count.
type watchdog struct {
	body  io.Reader
	timer *time.Timer
	limit time.Duration
}

func (w *watchdog) Read(p []byte) (int, error) {
	w.timer.Reset(w.limit)
	defer w.timer.Stop()
	return w.body.Read(p)
}
