package footprint

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// CoarsenTimers lets the system fire this process's timers up to a millisecond late. While any
// goroutine runs, the runtime's monitor thread sleeps 20 µs at a time, and those wake-ups are more
// than half of a turn's context switches. Child processes inherit the setting.
func CoarsenTimers() { setTimerSlack(time.Millisecond) }

// RestoreTimers goes back to the system's default, for a process that runs the operator's programs.
func RestoreTimers() { setTimerSlack(50 * time.Microsecond) }

func setTimerSlack(slack time.Duration) {
	// A build with cgo cannot do this, and only costs more for it.
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(slack), 0)
}
