package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/chela/chela/tools/chela-fleet/internal/api"
)

const (
	announceInterval = time.Second
	webhookTimeout   = 10 * time.Second
	// announceRetry is longer than one attempt can take, or two replicas would make it.
	announceRetry = 30 * time.Second
)

// announce logs each new alert and posts it to the webhook, at least once among all the replicas.
func (s *Server) announce(ctx context.Context) error {
	for more := true; more; {
		var err error
		if more, err = s.announceOne(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) announceOne(ctx context.Context) (found bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout+webhookTimeout)
	defer cancel()
	alert, err := s.store.ClaimAlert(ctx, announceRetry)
	if err != nil || alert.ID == 0 {
		return false, err
	}
	s.Log.Warn("alert", "id", alert.ID, "gateway", alert.Gateway, "kind", alert.Kind, "message", alert.Message)
	if s.Webhook != "" {
		if err := s.post(ctx, alert); err != nil {
			s.Log.Error("cannot post an alert to the webhook; will try again", "id", alert.ID, "error", err)
			return true, nil
		}
	}
	return true, s.store.Announced(ctx, alert.ID)
}

func (s *Server) post(ctx context.Context, alert api.Alert) error {
	// Chat services show text as markup, so it has none of the message, which may hold a gateway's own words.
	text := fmt.Sprintf("Chela fleet alert %d: %s on the gateway %s", alert.ID, alert.Kind, alert.Gateway)
	body, err := json.Marshal(map[string]any{"text": text, "alert": alert})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.Webhook, bytes.NewReader(body))
	if err != nil {
		return errors.Unwrap(err)
	}
	request.Header.Set("Content-Type", "application/json")
	client := http.Client{Timeout: webhookTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // Without the URL, which is a secret.
	}
	response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return errors.New("it answered " + response.Status)
	}
	return nil
}
