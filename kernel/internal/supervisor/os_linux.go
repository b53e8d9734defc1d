package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// deathProbe sees a SIGKILL from the moment it is sent. The process's socket stays open a little
// longer, and a call written to it then could be neither answered nor safely repeated.
type deathProbe struct{ status *os.File }

func newDeathProbe(pid int) deathProbe {
	status, _ := os.Open(fmt.Sprintf("/proc/%d/status", pid))
	return deathProbe{status}
}

func (p deathProbe) dying() bool {
	raw, err := p.status.SyscallConn()
	if err != nil {
		return false
	}
	var pending uint64
	_ = raw.Control(func(fd uintptr) {
		var buffer [2048]byte
		n, err := unix.Pread(int(fd), buffer[:], 0)
		if errors.Is(err, unix.ESRCH) {
			pending = 1 << (unix.SIGKILL - 1)
		} else if err == nil {
			pending, _ = strconv.ParseUint(field(buffer[:n], "\nShdPnd:"), 16, 64)
		}
	})
	return pending&(1<<(unix.SIGKILL-1)) != 0
}

func (p deathProbe) close() { p.status.Close() }

// wakeOnClose has the kernel continue a stopped process group when its lifeline breaks. Stopped,
// it could not notice that the gateway has gone.
func wakeOnClose(lifeline *os.File, group int) {
	fd := lifeline.Fd()
	_, _ = unix.FcntlInt(fd, unix.F_SETOWN, -group)
	_, _ = unix.FcntlInt(fd, unix.F_SETSIG, int(unix.SIGCONT))
	if flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0); err == nil {
		_, _ = unix.FcntlInt(fd, unix.F_SETFL, flags|unix.O_ASYNC)
	}
}

// memoryOf returns a process's proportional set size, which splits shared pages among their users.
func memoryOf(pid int) int64 {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	kib, _ := strconv.ParseInt(field(data, "\nPss:"), 10, 64)
	return kib << 10
}

// field returns the word after key in a file from /proc. With bytes.FieldsSeq, the buffer of the
// probe that precedes every call would move to the heap.
func field(data []byte, key string) string {
	_, rest, _ := bytes.Cut(data, []byte(key))
	rest = bytes.TrimLeft(rest, " \t")
	return string(rest[:max(0, bytes.IndexAny(rest, " \n"))])
}

// ownProgram returns a path to the program that this process runs, even after an upgrade has put
// another in its place.
func ownProgram() (string, error) {
	const running = "/proc/self/exe"
	path, err := os.Executable()
	onDisk, _ := os.Stat(path)
	if inUse, statErr := os.Stat(running); statErr == nil && !os.SameFile(onDisk, inUse) {
		return running, nil
	}
	return path, err
}
