//go:build !linux

package dlock

import "golang.org/x/sys/unix"

// On macOS this one counts sleep.
const clockID = unix.CLOCK_MONOTONIC
