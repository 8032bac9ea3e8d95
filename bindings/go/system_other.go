//go:build !linux

package dlock

import "golang.org/x/sys/unix"

// On macOS this clock counts sleep.
func readClock(now *unix.Timespec) error { return unix.ClockGettime(unix.CLOCK_MONOTONIC, now) }

func readSocket(fd uintptr, into []byte) (int, error) { return unix.Read(int(fd), into) }

func writeSocket(fd uintptr, from []byte) (int, error) { return unix.Write(int(fd), from) }
