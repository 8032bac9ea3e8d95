// The client's clock, and the units of time on the wire.

package dlock

import (
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// An instant is a reading of the clock, in microseconds.
type instant uint64

const (
	never       instant = math.MaxUint64
	maxDuration         = 3653 * 24 * time.Hour
)

// clock counts suspend, which time.Now does not: a lease runs out while a machine sleeps.
func clock() instant {
	var now unix.Timespec
	if err := readClock(&now); err != nil {
		panic("dlock: cannot read the clock: " + err.Error())
	}
	return instant(now.Nano()/1000) + 1
}

func (t instant) add(d time.Duration) instant { return t + instant((d+999)/1000) }

// until is 0 if later has passed.
func (t instant) until(later instant) time.Duration {
	left := min(max(later, t)-t, instant(maxDuration/time.Microsecond))
	return time.Duration(left) * time.Microsecond
}

func milliseconds(d time.Duration) uint64 {
	return uint64((d + time.Millisecond - 1) / time.Millisecond)
}

func duration(ms uint64) time.Duration { return time.Duration(ms) * time.Millisecond }
