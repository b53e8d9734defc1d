//go:build !linux

package footprint

// CoarsenTimers does nothing: macOS coalesces timers by itself.
func CoarsenTimers() {}

// RestoreTimers does nothing.
func RestoreTimers() {}
