package wire

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/chela/chela/sdk/plainjson"
)

const (
	connectTimeout = 5 * time.Second
	callTimeout    = MaxWait + 15*time.Second
)

// Client is a gateway's end. It stays with one server while that answers. It is safe for concurrent use.
type Client struct {
	servers []server
	key     ed25519.PublicKey
	secret  string
	current atomic.Int64
}

type server struct {
	url  string
	http *http.Client
}

// NewClient returns a client of the replicas at these URLs. Only a loopback address may go without TLS.
func NewClient(urls []string, trust Trust, secret string) (*Client, error) {
	if len(urls) == 0 || len(trust.Key) != ed25519.PublicKeySize {
		return nil, errors.New("a fleet's server needs a URL and a key")
	}
	c := &Client{key: trust.Key, secret: secret}
	for _, text := range urls {
		u, err := url.Parse(text)
		if err != nil || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "" || u.Scheme != "https" && u.Scheme != "http" {
			return nil, fmt.Errorf("%.200q is not a server's URL, such as https://fleet.example.com:8443", text)
		}
		if host := u.Hostname(); u.Scheme == "http" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
			return nil, fmt.Errorf("%.200s would send the ledger in the clear; use https", text)
		}
		c.servers = append(c.servers, server{strings.TrimRight(u.String(), "/"), trust.httpClient(u.Hostname())})
	}
	return c, nil
}

// TLSConfig accepts the pinned certificate, or one for host that the system trusts.
func (t Trust) TLSConfig(host string) *tls.Config {
	verify := func(state tls.ConnectionState) error {
		leaf, chain := state.PeerCertificates[0], x509.NewCertPool()
		if bytes.Equal(PinOf(leaf), t.Pin) {
			return nil
		}
		for _, certificate := range state.PeerCertificates[1:] {
			chain.AddCert(certificate)
		}
		if _, err := leaf.Verify(x509.VerifyOptions{DNSName: host, Intermediates: chain}); err != nil {
			return fmt.Errorf("its certificate is not the one that the join token named, and this system does not trust it: %w", err)
		}
		return nil
	}
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: verify} //nolint:gosec // verify takes the place of the usual check.
}

func (t Trust) httpClient(host string) *http.Client {
	return &http.Client{
		Timeout:       callTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout: connectTimeout,
			IdleConnTimeout:     time.Minute,
			ForceAttemptHTTP2:   true,
			// Pings find a replica that has vanished while it held a Watch.
			HTTP2:           &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: connectTimeout},
			TLSClientConfig: t.TLSConfig(host),
		},
	}
}

// Server returns the URL that the next call goes to first.
func (c *Client) Server() string { return c.servers[c.current.Load()].url }

// Close drops the idle connections.
func (c *Client) Close() {
	for _, s := range c.servers {
		s.http.CloseIdleConnections()
	}
}

// Call tries each server once. Its error is an [*Error] only if a server signed that refusal.
func (r Route[Request, Answer]) Call(ctx context.Context, c *Client, request Request) (answer Answer, _ error) {
	var body bytes.Buffer
	if err := plainjson.NewEncoder(&body).Encode(request); err != nil {
		return answer, err
	}
	if body.Len() > MaxBody {
		return answer, fmt.Errorf("the request is larger than the limit of %d MiB", MaxBody>>20)
	}
	var failures []string
	for first, n := int(c.current.Load()), 0; n < len(c.servers) && ctx.Err() == nil; n++ {
		i := (first + n) % len(c.servers)
		data, err := c.post(ctx, c.servers[i], string(r), body.Bytes())
		if refusal, ok := errors.AsType[*Error](err); err == nil || ok && refusal.Code != Unavailable {
			if c.current.Store(int64(i)); err == nil {
				err = json.Unmarshal(data, &answer)
			}
			return answer, err
		}
		failures = append(failures, c.servers[i].url+": "+err.Error())
	}
	if err := ctx.Err(); err != nil {
		return answer, err
	}
	return answer, errors.New(strings.Join(failures, "; "))
}

func (c *Client) post(ctx context.Context, s server, path string, body []byte) ([]byte, error) {
	e := exchange{path: path, secret: c.secret, nonce: rand.Text(), request: body}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Authorization": {"Bearer " + e.secret}, nonceHeader: {e.nonce}, "Content-Type": {"application/json"}}
	resp, err := s.http.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // Without the method and the URL.
	}
	defer resp.Body.Close()
	if e.answer, err = io.ReadAll(io.LimitReader(resp.Body, MaxBody)); err != nil {
		return nil, err
	}
	e.status = resp.StatusCode
	signature, _ := base64.StdEncoding.DecodeString(resp.Header.Get(signatureHeader))
	if !ed25519.Verify(c.key, e.message(), signature) {
		return nil, fmt.Errorf("its answer (HTTP %d) is not signed with the fleet's key", e.status)
	}
	if e.status == http.StatusOK {
		return e.answer, nil
	}
	refusal := &Error{}
	if err := json.Unmarshal(e.answer, refusal); err != nil {
		return nil, err
	}
	return nil, refusal
}
