//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	isolatedEnv     = "CHELA_BENCH_ISOLATED"
	openClawRelease = "openclaw@2026.9.6"
)

func isolated() bool { return os.Getenv(isolatedEnv) != "" }

// runIsolated runs this program again in a network namespace of its own.
func runIsolated(ctx context.Context, args []string) error {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), isolatedEnv+"=1"), os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot make a network namespace: %w; allow user namespaces, or run as root", err)
	}
	return cmd.Wait()
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

func installOpenClaw(ctx context.Context) (string, error) {
	dir, err := filepath.Abs(filepath.Join(".cache", openClawRelease))
	if err != nil {
		return "", err
	}
	program := filepath.Join(dir, "node_modules", ".bin", "openclaw")
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	fmt.Fprintf(os.Stderr, "Installing %s in %s\n", openClawRelease, dir)
	npm := exec.CommandContext(ctx, "npm", "install", "--prefix", dir, "--engine-strict", "--no-audit", "--no-fund", openClawRelease)
	npm.Stdout, npm.Stderr = os.Stderr, os.Stderr
	if err := npm.Run(); err != nil {
		return "", fmt.Errorf("cannot install %s: %w; put Node 24 on PATH, or leave it out with OPENCLAW=none", openClawRelease, err)
	}
	return program, nil
}
