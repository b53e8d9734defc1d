package typesafe

import (
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chela/chela/sdk/decision"
	"github.com/chela/chela/sdk/plugintest"
	fake "github.com/chela/chela/tools/fake/typesafe"
)

const key = "ts-key-for-the-fake"

type object = map[string]any

// start gives the plugin a fake in place of the hosted service.
func start(t *testing.T, config object) (*plugintest.Host, *fake.Server) {
	t.Helper()
	hosted := fake.New(t, key)
	return plugintest.Start(t, plugin(hosted.URL), plugintest.Config(config)), hosted
}

func labelled(id string, kind decision.Type, labels ...string) decision.Question {
	q := decision.Question{ID: id, Type: kind}
	for _, label := range labels {
		q.Criteria = append(q.Criteria, decision.Criterion{Label: label, Description: decision.Text("about " + label)})
	}
	return q
}

var (
	evidence = decision.Text("private evidence")
	urgent   = labelled("urgent", decision.Boolean, "true", "false")
	team     = labelled("team", decision.Choice, "sales", "billing")
	impact   = labelled("impact", decision.Score, "0", "1")
)

func wantFailure(t *testing.T, err error, reason decision.Reason, words string) (retryAfter time.Duration) {
	t.Helper()
	e, ok := errors.AsType[*decision.Error](err)
	if !ok || e.Reason != reason || !strings.Contains(e.Message, words) {
		t.Fatalf("got %#v, want %s with %q", err, reason, words)
	}
	if strings.Contains(e.Message, "private") || strings.Contains(e.Message, key) {
		t.Fatalf("the message has the evidence or the key: %s", e.Message)
	}
	return e.RetryAfter
}

func TestConformance(t *testing.T) {
	t.Run("hosted", func(t *testing.T) {
		host, _ := start(t, object{"apiKey": key})
		plugintest.TestDecision(t, host, "typesafe/jev-latest")
	})
	t.Run("local", func(t *testing.T) {
		host, _ := start(t, object{"baseUrl": fake.New(t, "").URL})
		plugintest.TestDecision(t, host, "typesafe/kev-latest")
	})
}

func TestABatchIsTranslatedBothWays(t *testing.T) {
	host, hosted := start(t, object{"apiKey": key + "\n"})
	got, err := host.Evaluate(t.Context(), "typesafe/jev-latest", decision.Value(`{"b":"<é>","a":9007199254740993}`), urgent, team, impact)
	if err != nil {
		t.Fatal(err)
	}
	const sent = `{"model":"jev-latest","questions":{` +
		`"impact":{"type":"score","instructions":null,"criteria":["about 0","about 1"]},` +
		`"team":{"type":"choice","instructions":null,"criteria":{"billing":"about billing","sales":"about sales"}},` +
		`"urgent":{"type":"noul","instructions":null,"criteria":{"false":"about false","true":"about true"}}},` +
		`"state":{"b":"<é>","a":9007199254740993}}`
	if body := hosted.Requests()[0].Body; body != sent {
		t.Errorf("sent %s", body)
	}
	want := map[string]decision.Answer{
		"urgent": {ProbabilityTrue: 0.75},
		"team":   {Choice: "sales", Probabilities: []float64{0.97, 0.01}, Confidence: new(0.9)},
		"impact": {Score: 0.75, Probabilities: []float64{0.01, 0.97}, Confidence: new(0.8)},
	}
	if !reflect.DeepEqual(got.Answers, want) || got.Model != "jev-1.13.0" || got.Usage.Output != 3 || got.Usage.Input == 0 {
		t.Errorf("got %+v", got)
	}
}

func TestALocalServerGetsEveryRequestAndNoKey(t *testing.T) {
	local := fake.New(t, "")
	host, hosted := start(t, object{"apiKey": key, "baseUrl": strings.Replace(local.URL, "127.0.0.1", "localhost", 1) + "/"})
	if _, err := host.Evaluate(t.Context(), "typesafe/jev-latest", evidence, urgent); err != nil {
		t.Fatal(err)
	}
	local.Instead(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	_, err := host.Evaluate(t.Context(), "typesafe/jev-latest", evidence, urgent)
	wantFailure(t, err, decision.Transport, "gave no answer")
	if got := local.Requests(); len(got) != 2 || got[0].Header.Get("Authorization") != "" || len(hosted.Requests()) > 0 {
		t.Errorf("the local server got %v, and the hosted one %v", got, hosted.Requests())
	}
}

func TestBadSettingsAreRefusedAtStart(t *testing.T) {
	configs := []object{{"timeoutMs": 999}, {"timeoutMs": 60_001}, {"key": key}}
	for _, url := range []string{"http://kev.example", "http://127.0.0.1.example", "http://127.0.0.1:8009/v1", "http://me:pw@localhost", "http://localhost/?a", "http://localhost#a", "localhost:8009", "ftp://localhost"} {
		configs = append(configs, object{"baseUrl": url})
	}
	hosted := fake.New(t, key)
	for _, config := range configs {
		if _, err := plugintest.Launch(plugin(hosted.URL), plugintest.Config(config)); !errors.Is(err, plugintest.ErrConfig) {
			t.Errorf("%v gave %v", config, err)
		}
	}
}

func TestWhatCannotWorkIsNotSent(t *testing.T) {
	host, hosted := start(t, object{"apiKey": key})
	var labels []string
	for i := range 256 {
		labels = append(labels, strconv.Itoa(i))
	}
	for _, q := range []decision.Question{labelled("q", decision.Choice, labels...), labelled("q", decision.Score, labels[:11]...), labelled("q", decision.Boolean)} {
		_, err := host.Evaluate(t.Context(), "typesafe/jev-latest", evidence, urgent, q)
		wantFailure(t, err, decision.UnsupportedInput, "TypeSafe")
	}
	_, err := host.Evaluate(t.Context(), "typesafe/kev-latest", evidence, urgent)
	wantFailure(t, err, decision.NotConfigured, "baseUrl")
	keyless, unused := start(t, object{})
	_, err = keyless.Evaluate(t.Context(), "typesafe/jev-latest", evidence, urgent)
	wantFailure(t, err, decision.CredentialsUnavailable, "apiKey")
	if sent := slices.Concat(hosted.Requests(), unused.Requests()); len(sent) > 0 {
		t.Errorf("sent %v", sent)
	}
	if _, err := host.Evaluate(t.Context(), "typesafe/jev-latest", evidence, labelled("a", decision.Choice, labels[:255]...), labelled("b", decision.Score, labels[:10]...)); err != nil {
		t.Errorf("at the limits: %v", err)
	}
}

func TestStatusesBecomeReasons(t *testing.T) {
	host, hosted := start(t, object{"apiKey": "another-key"})
	_, err := host.Evaluate(t.Context(), "typesafe/jev-latest", evidence, urgent)
	wantFailure(t, err, decision.Authentication, "apiKey")
	elsewhere := fake.New(t, "")
	for status, reason := range map[int]decision.Reason{
		403: decision.Authentication, 429: decision.RateLimited, 400: decision.UnsupportedInput, 413: decision.UnsupportedInput, 422: decision.UnsupportedInput,
		307: decision.Transport, 404: decision.Transport, 500: decision.Transport, 503: decision.Transport,
	} {
		hosted.Instead(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", elsewhere.URL+"/v1/systemone")
			w.Header().Set("Retry-After", "20")
			http.Error(w, "private evidence "+key, status)
		})
		before := len(hosted.Requests())
		_, err := host.Evaluate(t.Context(), "typesafe/jev-latest", evidence, urgent)
		if pause := wantFailure(t, err, reason, strconv.Itoa(status)); (pause == 20*time.Second) != (status == 429 || status == 503) {
			t.Errorf("%d gave RetryAfter %s", status, pause)
		}
		if len(hosted.Requests()) != before+1 || len(elsewhere.Requests()) > 0 {
			t.Errorf("%d was retried or followed", status)
		}
	}
}

func TestRepliesThatDoNotFitAreVoid(t *testing.T) {
	host, hosted := start(t, object{"apiKey": key})
	const sound = `{"model":"jev","usage":{"input_tokens":null},"answers":{"urgent":{"type":"noul","noul":0},` +
		`"team":{"type":"choice","choice":"sales","confidence":0.5,"probabilities":{"sales":0.6,"billing":0.3}},` +
		`"impact":{"type":"score","score":1,"confidence":1,"legend":{"0":"a","1":"b"},"probabilities":{"0":0,"1":1}}}}`
	try := func(body string) error {
		hosted.Instead(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
		_, err := host.Evaluate(t.Context(), "typesafe/jev-latest", evidence, urgent, team, impact)
		return err
	}
	if err := try(sound); err != nil {
		t.Fatal(err)
	}
	for _, change := range [][2]string{
		{sound, "<html>private"}, {`"urgent"`, `"other"`}, {`"answers":{`, `"answers":{"more":{},`}, {`"type":"noul"`, `"type":"score"`},
		{`"noul":0`, `"noul":null`}, {`"noul":0`, `"noul":1.01`}, {`"choice":"sales"`, `"choice":"legal"`}, {`"confidence":0.5,`, ``},
		{`"billing":0.3`, `"legal":0.3`}, {`"billing":0.3`, `"billing":0.3,"legal":0.1`}, {`"score":1,`, ``}, {`"score":1`, `"score":1.5`},
		{`,"1":"b"`, ``}, {`"jev"`, `"` + strings.Repeat("a", maxReplyBytes) + `"`},
	} {
		wantFailure(t, try(strings.Replace(sound, change[0], change[1], 1)), decision.InvalidResponse, "")
	}
}

func TestASilentServerIsLeft(t *testing.T) {
	t.Parallel()
	host, hosted := start(t, object{"apiKey": key, "timeoutMs": 1000})
	arrived, left := make(chan bool, 2), make(chan bool, 2)
	hosted.Instead(func(_ http.ResponseWriter, r *http.Request) {
		arrived <- true
		<-r.Context().Done()
		left <- true
	})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-arrived
		cancel()
	}()
	_, _ = host.Evaluate(ctx, "typesafe/jev-latest", evidence, urgent)
	<-left
	_, err := host.Evaluate(t.Context(), "typesafe/jev-latest", evidence, urgent)
	wantFailure(t, err, decision.Transport, "did not answer in time")
}
