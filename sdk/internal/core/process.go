package core

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	plugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
	"github.com/chela/chela/proto/peer"
)

// orphanGrace is how long a plugin may clean up after the kernel has gone.
const orphanGrace = 2 * time.Second

// debugEnv is "1" when the plugin was started to be debugged.
const debugEnv = "CHELA_PLUGIN_DEBUG"

// Launched reports whether the kernel started this process.
func Launched() bool { return os.Getenv(pluginv1.CookieKey) == pluginv1.CookieValue }

// ServeProcess serves a plugin to the kernel that launched this process, until it is told to stop.
func ServeProcess(def Definition) error {
	// The kernel filters by level. go-plugin replaces os.Stderr later; this keeps the real one.
	level := hclog.LevelFromString(os.Getenv(pluginv1.LogLevelEnv))
	log := hclog.New(&hclog.LoggerOptions{Output: os.Stderr, JSONFormat: true, Level: level})
	server, err := NewServer(def, log)
	if err != nil {
		return err
	}
	server.Crash = func(error) { os.Exit(1) }
	if len(server.services) == 1 && server.services[&pluginv1.HookService_ServiceDesc] != nil && def.Background == nil && os.Getenv("GOMAXPROCS") == "" {
		// Waking a second thread costs more than most hooks do. Init may raise this again.
		runtime.GOMAXPROCS(1)
	}
	kernelPID, err := envNumber(pluginv1.KernelPIDEnv)
	if err != nil {
		return err
	}
	server.creds = kernelOnly{server.creds, kernelPID}
	if os.Getenv(debugEnv) == "1" {
		allowDebugger()
	}
	lifeline, err := openLifeline()
	if err != nil {
		return err
	}
	go server.exitWithKernel(lifeline)

	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			ProtocolVersion:  pluginv1.ProtocolVersion,
			MagicCookieKey:   pluginv1.CookieKey,
			MagicCookieValue: pluginv1.CookieValue,
		},
		Plugins: plugin.PluginSet{"chela": grpcPlugin{server: server}},
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options, server.Options()...)...)
		},
		Logger: hclog.New(&hclog.LoggerOptions{Output: os.Stderr, JSONFormat: true, Level: hclog.Warn}),
	})
	return nil
}

func envNumber(name string) (int, error) {
	n, err := strconv.Atoi(os.Getenv(name))
	if err != nil {
		return 0, fmt.Errorf("the gateway did not set %s: %w", name, err)
	}
	return n, nil
}

func openLifeline() (*os.File, error) {
	fd, err := envNumber(pluginv1.LifelineEnv)
	if err != nil {
		return nil, err
	}
	syscall.CloseOnExec(fd)
	// Non-blocking, so that waiting on it does not hold a thread.
	if err := syscall.SetNonblock(fd, true); err != nil {
		return nil, fmt.Errorf("the lifeline to the gateway is not open: %w", err)
	}
	return os.NewFile(uintptr(fd), "lifeline"), nil
}

// exitWithKernel ends the process and its children once the kernel is gone, however it went.
func (s *Server) exitWithKernel(lifeline io.Reader) {
	_, _ = lifeline.Read(make([]byte, 1))
	// Nobody reads stderr now, and a write to it would kill the process before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	exit := func() {
		if syscall.Getpgrp() == os.Getpid() {
			_ = syscall.Kill(0, syscall.SIGKILL)
		}
		os.Exit(1)
	}
	time.AfterFunc(orphanGrace, exit)
	_, _ = s.Drain(context.Background(), nil)
	exit()
}

type grpcPlugin struct {
	plugin.NetRPCUnsupportedPlugin
	server *Server
}

func (p grpcPlugin) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	p.server.Register(server)
	return nil
}

func (grpcPlugin) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return conn, nil
}

// kernelOnly refuses a connection, made by either side, with any process but the kernel's.
type kernelOnly struct {
	credentials.TransportCredentials
	pid int
}

func (k kernelOnly) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if err := k.check(conn); err != nil {
		return nil, nil, err
	}
	return k.TransportCredentials.ServerHandshake(conn)
}

func (k kernelOnly) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if err := k.check(conn); err != nil {
		return nil, nil, err
	}
	return k.TransportCredentials.ClientHandshake(ctx, authority, conn)
}

func (k kernelOnly) Clone() credentials.TransportCredentials { return k }

func (k kernelOnly) check(conn net.Conn) error {
	pid, err := peer.PID(conn)
	if err == nil && pid != k.pid {
		return fmt.Errorf("process %d is not the gateway", pid)
	}
	return err
}
