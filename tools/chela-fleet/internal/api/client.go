package api

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/chela/chela/plugins/fleet/wire"
)

const (
	tokenPrefix    = "chela-fleet-1."
	connectTimeout = 10 * time.Second
	maxRefusal     = 1 << 20
)

// FormatToken joins a secret with the pin of the server's certificate, which may be empty, so that
// whoever is given the token trusts nothing on first use.
func FormatToken(pin []byte, secret string) string {
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(pin) + "." + secret
}

// ParseToken reads what FormatToken wrote.
func ParseToken(token string) (pin []byte, secret string, err error) {
	rest, prefixed := strings.CutPrefix(strings.Trim(token, "\ufeff \t\r\n"), tokenPrefix)
	encoded, secret, _ := strings.Cut(rest, ".")
	if pin, err = base64.RawURLEncoding.DecodeString(encoded); !prefixed || err != nil || CheckName("", secret) != nil {
		return nil, "", errors.New("that is not a whole token, which starts with " + tokenPrefix + " and comes from `chela fleet token create`")
	}
	return pin, secret, nil
}

// Client calls one server with one token.
type Client struct {
	// URL has no slash at its end.
	URL   string
	token string
	http  *http.Client
}

// NewClient returns a client that accepts the certificate that the token names, or one that the
// system trusts. Only a loopback address may go without TLS.
func NewClient(address, token string) (*Client, error) {
	pin, secret, err := ParseToken(token)
	if err != nil {
		return nil, err
	}
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, fmt.Errorf("%.200q is not a server's URL, such as https://fleet.example.com:8443", address)
	}
	if host := u.Hostname(); u.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("%.200s would send the token in the clear; use https", address)
	}
	return &Client{URL: strings.TrimRight(u.String(), "/"), token: FormatToken(pin, secret), http: &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout: connectTimeout,
			ForceAttemptHTTP2:   true,
			HTTP2:               &http.HTTP2Config{SendPingTimeout: connectTimeout},
			TLSClientConfig:     wire.Trust{Pin: pin}.TLSConfig(u.Hostname()),
		},
	}}, nil
}

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Call makes the call. The server's refusal is an [*Error].
func (r Route[Request, Answer]) Call(ctx context.Context, c *Client, request Request) (answer Answer, _ error) {
	body, err := r.Open(ctx, c, request)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&answer); err != nil {
		return answer, fmt.Errorf("the answer of %s cannot be read: %w", c.URL, err)
	}
	return answer, nil
}

// Open makes the call and returns the answer unread.
func (r Route[Request, Answer]) Open(ctx context.Context, c *Client, request Request) (io.ReadCloser, error) {
	address, body := c.URL+Prefix+r.Path, &bytes.Buffer{}
	if r.Method == http.MethodGet {
		address += "?" + EncodeQuery(request)
	} else if err := json.NewEncoder(body).Encode(request); err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, r.Method, address, body)
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + c.token}, "Content-Type": {"application/json"}}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the fleet's server at %s: %w", c.URL, errors.Unwrap(err))
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	refusal := &Error{}
	if json.NewDecoder(io.LimitReader(resp.Body, maxRefusal)).Decode(refusal) != nil || refusal.Message == "" {
		return nil, fmt.Errorf("%s answered %s; check that it is a fleet's server", c.URL, resp.Status)
	}
	return nil, refusal
}
