package store

import (
	"context"
	"net/http"
	"time"

	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

const (
	sessionLife = 12 * time.Hour
	// maxSessions keeps a read-only token from filling the database.
	maxSessions = 50
	// FirstToken is the name of the admin's token that a new fleet starts with.
	FirstToken = "admin"

	tokenColumns = "name, role, created_by, created_at, expires_at"
)

func tokenFields(t *api.Token) []any {
	return []any{&t.Name, &t.Role, &t.CreatedBy, timeColumn{&t.CreatedAt}, timeColumn{&t.ExpiresAt}}
}

// Authenticate returns the token that has a secret.
func (s *Store) Authenticate(ctx context.Context, secret string) (api.Token, error) {
	unknown := &api.Error{Status: http.StatusUnauthorized, Message: "this fleet has no such token: it was revoked, has expired, or is another fleet's"}
	return one(ctx, s.writer, unknown, tokenFields,
		"SELECT "+tokenColumns+" FROM tokens WHERE secret = $1 AND (expires_at = 0 OR expires_at > $2)", Digest(secret), millis(time.Now()))
}

// Tokens lists those that work, without the sessions.
func (s *Store) Tokens(ctx context.Context) ([]api.Token, error) {
	return all(ctx, s.reader, tokenFields,
		"SELECT "+tokenColumns+" FROM tokens WHERE NOT session AND (expires_at = 0 OR expires_at > $1) ORDER BY created_at, name", millis(time.Now()))
}

// CreateToken makes a secret into a token.
func (s *Store) CreateToken(ctx context.Context, by string, r api.TokenRequest, secret string) (token api.Token, _ error) {
	switch err := api.CheckName("the token's name", r.Name); {
	case err != nil:
		return token, err
	case r.Name == ByDatabase:
		return token, api.Invalid("in the history, %q stands for a change made without a token; choose another name", r.Name)
	case r.Role != api.Admin && r.Role != api.Reader:
		return token, api.Invalid("the role is %.40q; want %s or %s", r.Role, api.Admin, api.Reader)
	case !r.ExpiresAt.IsZero() && r.ExpiresAt.Before(time.Now()):
		return token, api.Invalid("the token would have expired already")
	}
	err := s.change(ctx, func(t *tx) (err error) {
		token, err = t.createToken(by, r, secret)
		return err
	})
	return token, err
}

// CreateFirstToken makes an admin's token if the fleet has never had one. It keeps that token only
// if save succeeds, so that a fleet does not start with one that nobody holds.
func (s *Store) CreateFirstToken(ctx context.Context, secret string, save func() error) (created bool, _ error) {
	err := s.change(ctx, func(t *tx) error {
		if n, err := one(ctx, t, nil, column[int], "SELECT 1 FROM history LIMIT 1"); err != nil || n > 0 {
			return err
		}
		if _, err := t.createToken(ByDatabase, api.TokenRequest{Name: FirstToken, Role: api.Admin}, secret); err != nil {
			return err
		}
		created = true
		return save()
	})
	return created && err == nil, err
}

func (t *tx) createToken(by string, r api.TokenRequest, secret string) (api.Token, error) {
	token := api.Token{Name: r.Name, Role: r.Role, CreatedBy: by, CreatedAt: t.now.UTC(), ExpiresAt: r.ExpiresAt}
	if err := t.dropExpiredTokens(); err != nil {
		return token, err
	}
	if n, err := one(t.ctx, t, nil, column[int], "SELECT count(*) FROM tokens WHERE name = $1", r.Name); err != nil {
		return token, err
	} else if n > 0 {
		return token, api.Conflict("there is a token named %s already; revoke it, or choose another name", r.Name)
	}
	err := t.exec("INSERT INTO tokens VALUES ($1, $2, $3, FALSE, $4, $5, $6)", Digest(secret), r.Name, string(r.Role), by, millis(t.now), millis(r.ExpiresAt))
	if err != nil {
		return token, err
	}
	return token, t.record(by, "token.create", r.Name, string(r.Role))
}

func (t *tx) dropExpiredTokens() error {
	return t.exec("DELETE FROM tokens WHERE expires_at <> 0 AND expires_at <= $1", millis(t.now))
}

// CreateSession makes a secret into a token that is like the caller's, and ends no later.
// Past maxSessions of one token, the one that would end first goes.
func (s *Store) CreateSession(ctx context.Context, caller api.Token, secret string) (api.Token, error) {
	session := caller
	if end := time.Now().Add(sessionLife).UTC(); caller.ExpiresAt.IsZero() || end.Before(caller.ExpiresAt) {
		session.ExpiresAt = end
	}
	return session, s.change(ctx, func(t *tx) error {
		if err := t.dropExpiredTokens(); err != nil {
			return err
		}
		err := t.exec(`DELETE FROM tokens WHERE name = $1 AND session AND secret NOT IN
			(SELECT secret FROM tokens WHERE name = $1 AND session ORDER BY expires_at DESC LIMIT $2)`, caller.Name, maxSessions-1)
		if err != nil {
			return err
		}
		// It copies the row, so a token that has just been revoked leaves no session behind.
		return t.exec("INSERT INTO tokens SELECT $1, name, role, TRUE, created_by, created_at, $2 FROM tokens WHERE name = $3 AND created_at = $4 AND NOT session",
			Digest(secret), millis(session.ExpiresAt), caller.Name, millis(caller.CreatedAt))
	})
}

// EndSession ends the session that has a secret, if there is one.
func (s *Store) EndSession(ctx context.Context, secret string) error {
	_, err := s.writer.ExecContext(ctx, "DELETE FROM tokens WHERE secret = $1 AND session", Digest(secret))
	return err
}

// RevokeToken ends a token and its sessions.
func (s *Store) RevokeToken(ctx context.Context, by, name string) error {
	return s.change(ctx, func(t *tx) error {
		if n, err := t.affected("DELETE FROM tokens WHERE name = $1", plain(name)); err != nil {
			return err
		} else if n == 0 {
			return api.NotFound("there is no token named %.80q; `chela fleet token list` shows them", name)
		}
		return t.record(by, "token.revoke", name, "")
	})
}
