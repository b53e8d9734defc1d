package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/chela/chela/tools/chela-experiment/internal/conversation"
	"github.com/chela/chela/tools/chela-experiment/internal/experiment"
	"github.com/chela/chela/tools/chela-experiment/internal/lab"
	"github.com/chela/chela/tools/chela-experiment/internal/matrix"
	"github.com/chela/chela/tools/chela-experiment/internal/review"
	"github.com/chela/chela/tools/chela-experiment/internal/run"
)

const maxBody = 64 << 10

// route is an operation, with what the OpenAPI document says of it.
type route struct {
	id, method, path, summary string
	query                     []string
	status                    int
	// body, reply and event are the types of its JSON. Any may be nil.
	body, reply, event reflect.Type
	page               bool
	serve              http.HandlerFunc
}

type none struct{}

type health struct {
	OK bool `json:"ok"`
}

type matrixStart struct {
	Port *int `json:"port,omitempty" jsonschema:"8008 by default, and any free one if 0"`
}

type creation struct {
	Name   string   `json:"name"`
	Agents []string `json:"agents,omitempty" jsonschema:"planner and worker by default"`
}

// logs holds the files' own lines when it is sent, and their type when it is described.
type logs[Record any] struct {
	Run  string   `json:"run"`
	Logs []Record `json:"logs"`
}

func (s *Server) routes() []route {
	l, name := s.Lab, func(r *http.Request) string { return r.PathValue("name") }
	runOf := func(r *http.Request) string { return r.URL.Query().Get("run") }
	const one = "/experiments/{name}"
	return []route{
		get("health", "/health", "Say that the server is up", func(*http.Request) (health, error) { return health{true}, nil }),
		get("openapi", "/openapi.json", "Describe this API", func(*http.Request) (map[string]any, error) { return describe(s.routes(), s.Token != "") }),

		post("startMatrix", "/matrix/start", "Start the homeserver, and install it if need be", http.StatusOK,
			func(r *http.Request, in matrixStart) (matrix.Status, error) {
				return l.Runner.Managed.Start(lasting(r), in.Port, s.Progress)
			}),
		post("stopMatrix", "/matrix/stop", "Stop the homeserver, and the runs that use it", http.StatusOK,
			func(r *http.Request, _ none) (lab.MatrixStopped, error) { return l.StopMatrix(lasting(r)) }),
		get("matrixStatus", "/matrix/status", "Describe the homeserver",
			func(r *http.Request) (matrix.Status, error) { return l.Runner.Managed.Status(r.Context()), nil }),

		get("list", "/experiments", "List the experiments", func(r *http.Request) (lab.Listing, error) { return l.List(r.Context()) }),
		post("create", "/experiments", "Create an experiment", http.StatusCreated,
			func(_ *http.Request, in creation) (experiment.Created, error) {
				return l.Root.Create(in.Name, in.Agents)
			}),
		get("status", one+"/status", "Describe an experiment, its run and its agents",
			func(r *http.Request) (run.Status, error) { return l.Status(r.Context(), name(r), runOf(r)) }, "run"),
		post("run", one+"/run", "Start a run, and answer once its seed is posted", http.StatusCreated, s.start(false)),
		post("restart", one+"/restart", "Stop the run, and start another with its settings", http.StatusCreated, s.start(true)),
		post("stop", one+"/stop", "Stop the run and its repeats", http.StatusOK,
			func(r *http.Request, _ none) (run.Status, error) { return l.Stop(lasting(r), name(r)) }),

		get("messages", one+"/messages", "Read the room's last messages", func(r *http.Request) (lab.Transcript, error) {
			limit, _ := strconv.Atoi(cmp.Or(r.URL.Query().Get("limit"), strconv.Itoa(lab.DefaultLimit))) // what is no number is refused as 0
			return l.Messages(name(r), runOf(r), limit)
		}, "limit", "run"),
		{
			id: "watch", method: http.MethodGet, path: one + "/watch", summary: "Stream the room's messages, from the seed to the end of the run",
			query: []string{"run"}, status: http.StatusOK, event: reflect.TypeFor[experiment.Message](), serve: s.watch,
		},
		{
			id: "logs", method: http.MethodGet, path: one + "/logs", summary: "Read or stream the agents' finished turns",
			query: []string{"agent", "follow", "run"}, status: http.StatusOK,
			reply: reflect.TypeFor[logs[conversation.Record]](), event: reflect.TypeFor[conversation.Record](), serve: s.logs,
		},

		post("judge", one+"/review", "Review a run, with a model's verdict on each criterion", http.StatusOK,
			func(r *http.Request, in lab.ReviewOptions) (*review.Review, error) {
				return l.Review(r.Context(), name(r), in)
			}),
		get("review", one+"/review", "Review a run without calling a model", s.review, "run"),
		{
			id: "reviewPage", method: http.MethodGet, path: one + "/review.html", summary: "Show a run's review as a page, without calling a model",
			query: []string{"run"}, status: http.StatusOK, page: true, serve: s.page,
		},
	}
}

// lasting is for work that is not abandoned half done when its client hangs up.
func lasting(r *http.Request) context.Context { return context.WithoutCancel(r.Context()) }

func get[Out any](id, path, summary string, do func(*http.Request) (Out, error), query ...string) route {
	return route{
		id: id, method: http.MethodGet, path: path, summary: summary, query: query, status: http.StatusOK, reply: reflect.TypeFor[Out](),
		serve: func(w http.ResponseWriter, r *http.Request) {
			if out, err := do(r); err != nil {
				fail(w, err)
			} else {
				answer(w, http.StatusOK, out)
			}
		},
	}
}

func post[In, Out any](id, path, summary string, status int, do func(*http.Request, In) (Out, error)) route {
	return route{
		id: id, method: http.MethodPost, path: path, summary: summary, status: status, body: reflect.TypeFor[In](), reply: reflect.TypeFor[Out](),
		serve: func(w http.ResponseWriter, r *http.Request) {
			var in In
			if err := decode(w, r, &in); err != nil {
				fail(w, err)
			} else if out, err := do(r, in); err != nil {
				fail(w, err)
			} else {
				answer(w, status, out)
			}
		},
	}
}

// decode takes an empty body as {}. It refuses an unknown field, which could be a misspelt cap.
func decode(w http.ResponseWriter, r *http.Request, into any) error {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(readLimit))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return tooLarge.Errorf("the body is over the limit of %d KiB", maxBody>>10)
	} else if err != nil {
		return experiment.Invalid.Errorf("cannot read the body: %w", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF"))); len(body) == 0 {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		return experiment.Invalid.Errorf("%s cannot be a JSON %s; see /openapi.json", cmp.Or(field, "the body"), wrong.Value)
	} else if err != nil {
		return experiment.Invalid.Errorf("cannot use the body: %s; see /openapi.json", strings.TrimPrefix(err.Error(), "json: "))
	} else if decoder.InputOffset() < int64(len(body)) {
		return experiment.Invalid.Errorf("the body goes on after its JSON object")
	}
	return nil
}

func (s *Server) start(restart bool) func(*http.Request, run.Options) (run.Started, error) {
	return func(r *http.Request, o run.Options) (run.Started, error) {
		if o.UnsafeHost && !s.UnsafeHost {
			return run.Started{}, forbidden.Errorf("unsafeHost needs a server that was started with --unsafe-host")
		}
		return s.Lab.Run(lasting(r), r.PathValue("name"), o, restart)
	}
}

func (s *Server) review(r *http.Request) (*review.Review, error) {
	return s.Lab.Review(r.Context(), r.PathValue("name"), lab.ReviewOptions{Run: r.URL.Query().Get("run"), NoJudge: true})
}

func (s *Server) page(w http.ResponseWriter, r *http.Request) {
	v, err := s.review(r)
	var page []byte
	if err == nil {
		page, err = os.ReadFile(v.Runs[len(v.Runs)-1].Page)
	}
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	// The page shows what agents wrote, on the origin of an API that needs no token.
	w.Header().Set("Content-Security-Policy", "sandbox; frame-ancestors 'none'")
	_, _ = w.Write(page)
}
