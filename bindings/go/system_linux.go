// The system calls of the hot path. None of them blocks, so the scheduler is not told of them:
// telling it wakes its monitor thread, which costs more than the call.

package dlock

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func readClock(now *unix.Timespec) error {
	_, _, errno := unix.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_BOOTTIME,
		uintptr(unsafe.Pointer(now)), 0)
	return errorOf(errno)
}

func readSocket(fd uintptr, into []byte) (int, error) { return transfer(unix.SYS_READ, fd, into) }

func writeSocket(fd uintptr, from []byte) (int, error) { return transfer(unix.SYS_WRITE, fd, from) }

func transfer(call, fd uintptr, bytes []byte) (int, error) {
	count, _, errno := unix.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(bytes))),
		uintptr(len(bytes)))
	return int(count), errorOf(errno)
}

func errorOf(errno syscall.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}
