package config

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/chela/chela/kernel/internal/pathname"
)

// Run gives input to the program and returns what it printed, which its errors never quote.
func (c Command) Run(ctx context.Context, getenv func(string) string, input []byte) (stdout, stderr []byte, err error) {
	if err := c.checkProgram(); err != nil {
		return nil, nil, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	limit, patience := time.Duration(c.TimeoutMs)*time.Millisecond, time.Duration(c.NoOutputTimeoutMs)*time.Millisecond
	defer time.AfterFunc(limit, func() { stop(fmt.Errorf("no answer within timeoutMs (%d)", c.TimeoutMs)) }).Stop()
	silence := time.AfterFunc(patience, func() {
		if patience < limit {
			stop(fmt.Errorf("it was silent for noOutputTimeoutMs (%d)", c.NoOutputTimeoutMs))
		}
	})
	defer silence.Stop()
	var printed atomic.Int64
	collect := func(text *[]byte) writerFunc {
		return func(data []byte) (int, error) {
			if silence.Reset(patience); printed.Add(int64(len(data))) > int64(c.MaxOutputBytes) {
				stop(fmt.Errorf("it printed more than maxOutputBytes (%d)", c.MaxOutputBytes))
				return 0, ctx.Err()
			}
			*text = append(*text, data...)
			return len(data), nil
		}
	}
	cmd := exec.CommandContext(ctx, c.Command, c.Args...)
	cmd.Dir, cmd.Env = filepath.Dir(c.Command), []string{}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), collect(&stdout), collect(&stderr)
	for _, name := range c.PassEnv {
		if value := getenv(name); value != "" {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	for name, value := range c.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// A helper such as gpg-agent may outlive the program and keep its output open.
	cmd.WaitDelay = time.Second
	if err = cmd.Run(); ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return nil, stderr, fmt.Errorf("%q failed: %w", c.Command, err)
	}
	return stdout, stderr, nil
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

// checkProgram refuses a program that another user could replace.
func (c Command) checkProgram() error {
	if !filepath.IsAbs(c.Command) {
		return errors.New("its command must be an absolute path")
	}
	info, err := os.Stat(c.Command)
	if err != nil {
		return err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || stat.Uid != 0 && int(stat.Uid) != os.Getuid() || info.Mode()&0o022 != 0 {
		return fmt.Errorf("%q must belong to you or root, and be writable by nobody else", c.Command)
	}
	inside := func(dir string) bool { return isInside(pathname.Real(c.Command), dir) }
	if len(c.TrustedDirs) > 0 && !slices.ContainsFunc(c.TrustedDirs, inside) {
		return fmt.Errorf("%q is not in its trustedDirs", c.Command)
	}
	return nil
}
