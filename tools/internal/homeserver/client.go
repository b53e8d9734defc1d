package homeserver

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

const (
	registerPath = "/_synapse/admin/v1/register" // Dendrite has it too
	maxAnswer    = 64 << 20
)

// Refusal is an answer other than 200.
type Refusal struct {
	Status       int    `json:"-"`
	Body         []byte `json:"-"`
	Code         string `json:"errcode"`
	RetryAfterMS int    `json:"retry_after_ms"`

	call string
}

func (r *Refusal) Error() string { return fmt.Sprintf("%s: HTTP %d: %.300s", r.call, r.Status, r.Body) }

// Client calls a homeserver as one account, or as nobody if it has no token.
type Client struct {
	URL    string `json:"-"`
	UserID string `json:"user_id"`
	Device string `json:"device_id"`
	Token  string `json:"access_token"`
}

// Call sends body as JSON and decodes the answer into result. Either may be nil.
func (c Client) Call(ctx context.Context, method, path string, body, result any) error {
	var payload bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&payload).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, &payload)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	switch {
	case err == nil && response.StatusCode != http.StatusOK:
		refusal := &Refusal{Status: response.StatusCode, Body: answer, call: method + " " + request.URL.Path}
		_ = json.Unmarshal(answer, refusal) // a proxy's page has no code
		return refusal
	case err == nil && result != nil:
		return json.Unmarshal(answer, result)
	}
	return err
}

// Account is an account to make. Its name is the "ada" of @ada:local.
type Account struct {
	Name, Password string
	Admin          bool
}

// Register makes an account on the server that runs in a folder, and returns it signed in.
func Register(ctx context.Context, url, dir string, a Account) (Client, error) {
	secret, err := Secret(dir)
	if err != nil {
		return Client{URL: url}, err
	}
	return RegisterWith(ctx, url, secret, a)
}

// Secret returns the registration secret of the server that runs in a folder.
func Secret(dir string) ([]byte, error) { return os.ReadFile(filepath.Join(dir, secretFile)) }

// RegisterWith makes an account on any server that has this registration_shared_secret.
func RegisterWith(ctx context.Context, url string, secret []byte, a Account) (Client, error) {
	c := Client{URL: url}
	var challenge struct{ Nonce string }
	if err := c.Call(ctx, http.MethodGet, registerPath, nil, &challenge); err != nil {
		return c, err
	}
	role := "notadmin"
	if a.Admin {
		role = "admin"
	}
	mac := hmac.New(sha1.New, secret)
	mac.Write([]byte(strings.Join([]string{challenge.Nonce, a.Name, a.Password, role}, "\x00")))
	err := c.Call(ctx, http.MethodPost, registerPath, object{
		"nonce": challenge.Nonce, "username": a.Name, "password": a.Password, "admin": a.Admin, "mac": hex.EncodeToString(mac.Sum(nil)),
	}, &c)
	return c, err
}
