package console

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func ask(t *testing.T, method, path string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	Handler().ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), method, path, nil))
	return answer
}

func TestFleetConsoleServesThePageAndItsAssets(t *testing.T) {
	page := ask(t, http.MethodGet, "/")
	policy := page.Header().Get("Content-Security-Policy")
	if page.Code != http.StatusOK || page.Header().Get("Cache-Control") != "no-cache" || !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Fatalf("the page: %d %v", page.Code, page.Header())
	}
	assets := regexp.MustCompile(`"\.(/assets/[^"]+)"`).FindAllStringSubmatch(page.Body.String(), -1)
	if len(assets) == 0 {
		t.Fatalf("the page names no asset:\n%s", page.Body)
	}
	for _, asset := range assets {
		if got := ask(t, http.MethodGet, asset[1]); got.Code != http.StatusOK || !strings.Contains(got.Header().Get("Cache-Control"), "immutable") {
			t.Errorf("%s: %d %v", asset[1], got.Code, got.Header())
		}
	}
}

func TestFleetConsoleServesNothingElse(t *testing.T) {
	for _, path := range []string{"/assets/", "/assets/gone.js", "/ledger"} {
		if got := ask(t, http.MethodGet, path); got.Code != http.StatusNotFound || got.Header().Get("Cache-Control") != "" {
			t.Errorf("%s: %d %v", path, got.Code, got.Header())
		}
	}
	if got := ask(t, http.MethodPost, "/"); got.Code != http.StatusMethodNotAllowed {
		t.Errorf("a POST: %d", got.Code)
	}
}
