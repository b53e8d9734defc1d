// Package plugintest runs a plugin inside a test, across real gRPC, against a stand-in for the
// gateway that applies the gateway's rules: settings and arguments must fit their schemas, hooks run
// in its order, and calls back to it need a declared permission and a live run.
//
//	host := plugintest.Start(t, plugin())
//	result, err := host.CallTool(t.Context(), "greet", `{"name": "Ada"}`)
//
// Each capability has a conformance suite, which checks what the gateway relies on: [TestTools],
// [TestHooks], [TestChannel], [TestModel], [TestDecision], [TestExecutor], [TestHarness],
// [TestMethods] and [TestView]. [CheckManifest] keeps chela-plugin.json current.
//
// The plugin shares the test's process, so a debugger and the race detector see it, and it is not
// confined. Use `chela plugins dev` to find a missing path or port permission.
package plugintest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/sdk"
	"github.com/chela/chela/sdk/internal/core"
	"github.com/chela/chela/sdk/manifest"
	"github.com/chela/chela/sdk/tool"
)

// defaultPatience bounds every wait for something that a working plugin does at once.
const defaultPatience = 15 * time.Second

// Host is a running plugin and the gateway that it sees. Its methods may be called concurrently.
// Its fields may be changed between calls.
type Host struct {
	// Run is what calls are made on behalf of. It starts as an owner's direct message to the agent
	// "main", with an empty temporary workspace. Each call gets a fresh Handle.
	Run sdk.Run
	// Files goes with each tool call, if the plugin has the Workspace permission. It starts as
	// confined to the workspace.
	Files tool.FileScope
	// DataDir is the plugin's temporary data folder.
	DataDir string
	// Manifest is how the plugin described itself.
	Manifest *manifest.Manifest

	config   any
	patience time.Duration
	dir      string
	conn     *grpc.ClientConn
	gateway  gateway
	asked    sync.Map // *hook.Approval → the hook.Event that will resolve it
	log      logBuffer
	calls    inFlight
	servers  []*grpc.Server
	serving  sync.WaitGroup
	crash    chan error
	close    func() error
}

// Option adjusts how a plugin is started.
type Option func(*Host)

// Config supplies plugins.entries.<id>.config. Here and wherever this package takes settings or
// arguments, a string is JSON text, nil is an empty object, and any other value is encoded as JSON.
func Config(config any) Option { return func(h *Host) { h.config = config } }

// Start runs a plugin until the test ends. It fails the test if the plugin does not start or does
// not stop cleanly, and prints the plugin's log if the test fails.
func Start(t testing.TB, p sdk.Plugin, options ...Option) *Host {
	t.Helper()
	h, err := Launch(p, options...)
	if err != nil {
		t.Fatalf("start plugin %q: %v", p.ID, err)
	}
	t.Cleanup(func() {
		if err := h.Close(); err != nil {
			t.Errorf("stop plugin %q: %v", p.ID, err)
		}
		if log := h.Log(); t.Failed() && log != "" {
			t.Logf("log of plugin %q:\n%s", p.ID, log)
		}
	})
	return h
}

// Launch is [Start] for examples, and for tests that expect an error. The caller must call Close.
func Launch(p sdk.Plugin, options ...Option) (*Host, error) {
	h := &Host{patience: defaultPatience, crash: make(chan error, 1)}
	h.close = sync.OnceValue(h.stop)
	for _, option := range options {
		option(h)
	}
	if err := h.start(p); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func (h *Host) start(p sdk.Plugin) error {
	server, err := core.NewServer(core.Definition(p), hclog.New(&hclog.LoggerOptions{Output: &h.log, Level: hclog.Trace}))
	if err != nil {
		return err
	}
	server.Crash = func(err error) { h.crash <- fmt.Errorf("its background work failed: %w", err) }
	h.gateway.plugin, h.gateway.permitted, h.gateway.callable = p.ID, p.Permissions.Tools, p.Permissions.Methods
	if err := h.makeFolders(); err != nil {
		return err
	}
	pluginSocket, err := h.serve("plugin", server.Register, append(server.Options(), h.calls.options()...)...)
	if err != nil {
		return err
	}
	hostSocket, err := h.serve("host", func(s *grpc.Server) { pluginv1.RegisterHostServiceServer(s, &h.gateway) },
		grpc.MaxRecvMsgSize(pluginv1.MaxMessageBytes))
	if err != nil {
		return err
	}
	h.conn, err = grpc.NewClient("unix:"+pluginSocket, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(pluginv1.MaxMessageBytes)))
	if err != nil {
		return err
	}
	return h.initialise(hostSocket)
}

func (h *Host) makeFolders() (err error) {
	// Not t.TempDir, whose paths can be too long for a socket.
	if h.dir, err = os.MkdirTemp("", "plugintest"); err != nil {
		return err
	}
	dir, err := filepath.EvalSymlinks(h.dir)
	if err != nil {
		return err
	}
	workspace := filepath.Join(dir, "workspace")
	h.DataDir = filepath.Join(dir, "data")
	h.Files = tool.FileScope{Dir: workspace, Confined: true, Mounts: []tool.Mount{{HostPath: workspace, Path: workspace, Writable: true}}}
	h.Run = sdk.Run{
		ID: "run-1", AgentID: "main", SessionKey: "agent:main:main", SessionID: "session-1", Workspace: workspace,
		Requester:    sdk.Sender{ID: "owner", Name: "Owner", Channel: "test", Account: "default", Owner: true},
		Conversation: sdk.Conversation{Kind: sdk.Direct, ID: "owner"},
	}
	return errors.Join(os.Mkdir(workspace, 0o700), os.Mkdir(h.DataDir, 0o700))
}

func (h *Host) serve(name string, register func(*grpc.Server), options ...grpc.ServerOption) (socket string, _ error) {
	socket = filepath.Join(h.dir, name+".sock")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return "", err
	}
	server := grpc.NewServer(options...)
	register(server)
	h.servers = append(h.servers, server)
	h.serving.Go(func() { _ = server.Serve(listener) })
	return socket, nil
}

func (h *Host) initialise(hostSocket string) error {
	ctx, cancel := context.WithTimeout(context.Background(), h.patience)
	defer cancel()
	lifecycle := pluginv1.NewLifecycleServiceClient(h.conn)
	described, err := lifecycle.Describe(ctx, &pluginv1.DescribeRequest{})
	if err != nil {
		return callError(err)
	}
	if h.Manifest, err = manifest.Parse(described.GetManifestJson()); err != nil {
		return err
	}
	config, err := encodeObject(h.config)
	if err == nil && h.Manifest.ConfigSchema != nil {
		err = validate(h.Manifest.ConfigSchema, config)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	_, err = lifecycle.Init(ctx, &pluginv1.InitRequest{ConfigJson: config, DataDir: h.DataDir, HostSocket: hostSocket})
	return callError(err)
}

// Log returns everything that the plugin has logged, at any level.
func (h *Host) Log() string { return h.log.String() }

// Close drains and stops the plugin, and removes its folders. It reports what would have made the
// gateway kill or restart it. A second call returns the same.
func (h *Host) Close() error { return h.close() }

func (h *Host) stop() error {
	var errs []error
	for _, account := range h.gateway.openAccounts() {
		errs = append(errs, account.Close())
	}
	if h.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), h.patience)
		defer cancel()
		if _, err := pluginv1.NewLifecycleServiceClient(h.conn).Drain(ctx, &pluginv1.DrainRequest{}); err != nil {
			errs = append(errs, fmt.Errorf("its Background and Close must return promptly and cleanly: %w", callError(err)))
		}
		errs = append(errs, h.conn.Close())
	}
	for _, server := range h.servers {
		server.Stop()
	}
	h.serving.Wait()
	select {
	case err := <-h.crash:
		errs = append(errs, err)
	default:
	}
	return errors.Join(append(errs, h.settle(), os.RemoveAll(h.dir))...)
}

// settle waits until every call has returned inside the plugin, which a caller that cancelled
// cannot otherwise see.
func (h *Host) settle() error {
	ctx, cancel := context.WithTimeout(context.Background(), h.patience)
	defer cancel()
	return h.calls.wait(ctx, "")
}
