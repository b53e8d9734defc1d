package gateway

import (
	"io"
	"net/http"
	"strings"
	"testing"

	fakeopenai "github.com/chela/chela/tools/fake/openai"
)

func TestMetricsNeedTheTokenAndCountWhatHappened(t *testing.T) {
	t.Parallel()
	r := newRig(t, basics, settings{telegram: openDMs})
	scrape := func(token string) (int, string) {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, r.URL()+"/metrics", nil)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		page, _ := io.ReadAll(response.Body)
		return response.StatusCode, string(page)
	}
	r.writeFile("note.txt", "The tide turns at six.")
	r.model.SetScript(fakeopenai.UseTools(fakeopenai.Call{Name: "read", Arguments: `{"path":"note.txt"}`}))
	r.chat.DM(1, "read the note")
	r.wantReply(1, "tide")
	r.call("a_name_that_a_model_made_up", "{}")
	r.model.SetScript(fakeopenai.Sequence(fakeopenai.Fail(http.StatusPaymentRequired, "no credit")))
	if _, err := r.ask("hello"); err == nil {
		t.Fatal("the turn did not fail")
	}

	if status, page := scrape("wrong"); status != http.StatusUnauthorized || strings.Contains(page, "chela_") {
		t.Errorf("with a wrong token: %d %s", status, page)
	}
	_, page := scrape(GeneratedToken(r.paths))
	for _, want := range []string{
		`chela_turn_duration_seconds_count{agent="main",outcome="answered"} 1`,
		`chela_turn_duration_seconds_count{agent="main",outcome="failed"} 1`,
		`chela_tool_calls_total{verdict="ran"} 1`,
		`chela_tool_calls_total{verdict="unknown"} 1`,
		`chela_channel_connected{channel="telegram",account="default"} 1`,
		`chela_plugin_healthy{plugin="files"} 1`,
		`chela_today_tokens{agent="main",`,
		"\ngo_goroutines ", "\nprocess_open_fds ",
	} {
		if !strings.Contains(page, want) {
			t.Fatalf("want %s in:\n%s", want, page)
		}
	}
}
