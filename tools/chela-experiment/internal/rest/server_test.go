package rest

import (
	"encoding/json"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/lab"
)

const token = "0123456789abcdef"

type exchange struct {
	route, body string
	header      []string
	status      int
	want        string
}

func check(t *testing.T, s *Server, exchanges []exchange) {
	t.Helper()
	s.Lab = lab.Lab{Root: experiment.Root(t.TempDir())}
	handler := s.Handler()
	for _, e := range exchanges {
		method, path, _ := strings.Cut(e.route, " ")
		request, response := httptest.NewRequest(method, "http://127.0.0.1:7777"+path, strings.NewReader(e.body)), httptest.NewRecorder()
		for pair := range slices.Chunk(e.header, 2) {
			if request.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
				request.Host = pair[1]
			}
		}
		handler.ServeHTTP(response, request)
		if text := response.Body.String(); response.Code != e.status || !json.Valid([]byte(text)) || !strings.Contains(text, e.want) {
			t.Errorf("%s %v %.40s: got %d %s, want %d and %q", e.route, e.header, e.body, response.Code, text, e.status, e.want)
		}
	}
}

func TestStatuses(t *testing.T) {
	check(t, &Server{}, []exchange{
		{route: "GET /experiments", status: 200, want: `{"experiments":[]}`},
		{route: "POST /experiments", body: "\uFEFF{\"name\": \"a\"}\r\n", status: 201, want: "planner"},
		{route: "POST /experiments", body: `{"name": "a"}`, status: 409, want: "exists already"},
		{route: "POST /experiments", body: `{"name": "../a"}`, status: 400, want: "cannot name"},
		{route: "POST /experiments", body: `{"name": "b"} {}`, status: 400, want: "goes on"},
		{route: "POST /experiments", body: `[`, status: 400},
		{route: "POST /experiments", body: strings.Repeat(" ", maxBody+1), status: 413},
		{route: "DELETE /experiments", status: 405, want: "GET or POST"},
		{route: "GET /nothing", status: 404},
		{route: "GET /experiments/b/status", status: 404, want: "no experiment named"},
		{route: "GET /experiments/..%2Fa/status", status: 400},
		{route: "GET /experiments/a/status", status: 200, want: `"state":"new"`},
		{route: "GET /experiments/a/status?run=..", status: 404},
		{route: "GET /experiments/a/watch", status: 404, want: "has not run yet"},
		{route: "GET /experiments/a/messages?limit=many", status: 400, want: "whole number"},
		{route: "GET /experiments/a/logs?follow=perhaps", status: 400},
		{route: "POST /experiments/a/run", body: `{"timeout": "soon"}`, status: 400, want: "not a duration"},
		{route: "POST /experiments/a/run", body: `{"timeout": 5}`, status: 400, want: "timeout cannot be a JSON number"},
		{route: "POST /experiments/a/run", body: `{"max_cost": 5}`, status: 400, want: "max_cost"},
		{route: "POST /experiments/a/run", body: `{"unsafeHost": true}`, status: 403, want: "--unsafe-host"},
		{route: "POST /experiments/a/stop", status: 200, want: `"running":false`},
		{route: "POST /matrix/start", body: `{"port": 70000}`, status: 400},
	})
}

func TestOtherSitesAreRefused(t *testing.T) {
	check(t, &Server{Hosts: []string{"lab.example"}}, []exchange{
		{route: "POST /experiments", body: `{"name": "a"}`, header: []string{"Origin", "https://other.example"}, status: 403},
		{route: "GET /experiments", header: []string{"Origin", "http://127.0.0.1:8080"}, status: 403},
		{route: "GET /experiments", header: []string{"Origin", "null"}, status: 403},
		{route: "GET /experiments", header: []string{"Sec-Fetch-Site", "same-site"}, status: 403},
		{route: "GET /experiments", header: []string{"Host", "rebound.example:7777", "Sec-Fetch-Site", "same-origin"}, status: 403, want: "--allow-host"},
		{route: "GET /experiments", header: []string{"Origin", "http://127.0.0.1:7777", "Sec-Fetch-Site", "same-origin"}, status: 200, want: "[]"},
		{route: "GET /experiments", header: []string{"Host", "localhost:7777"}, status: 200},
		{route: "GET /experiments", header: []string{"Host", "[::1]"}, status: 200},
		{route: "GET /experiments", header: []string{"Host", "LAB.example:7777"}, status: 200},
	})
}

func TestToken(t *testing.T) {
	check(t, &Server{Token: token}, []exchange{
		{route: "GET /health", status: 200},
		{route: "GET /experiments", status: 401},
		{route: "GET /experiments", header: []string{"Authorization", "Bearer " + token + "0"}, status: 401},
		{route: "GET /openapi.json", header: []string{"Authorization", "Bearer " + token, "Host", "any.example"}, status: 200, want: `"security"`},
	})
}

func TestListenRefusesAnOpenDoor(t *testing.T) {
	for want, s := range map[string]Server{
		"--no-auth if": {Bind: "0.0.0.0"},
		"too short":    {Bind: "0.0.0.0", Token: "short"},
		"drop one":     {Bind: "127.0.0.1", Token: token, NoAuth: true},
		"IP address":   {Bind: ""},
	} {
		if _, err := s.Listen(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", s, err, want)
		}
	}
}
