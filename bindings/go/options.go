// The options of an acquire. The agent checks whatever the protocol can carry.

package dlock

import (
	"math"
	"time"
	"unicode/utf8"

	"dlock.example/dlock/internal/wire"
)

// An Option changes how a lock is taken. A back end that cannot honour one gives [ErrUnsupported].
type Option interface{ apply(*entry) *Error }

type option func(*entry) *Error

func (o option) apply(e *entry) *Error { return o(e) }

// A Backend names one of the agent's back ends. It is an [Option], and the other calls take it too.
type Backend string

func (b Backend) apply(e *entry) *Error {
	e.acquire.Backend = string(b)
	return nil
}

// WithBackend uses the back end of this name, and not the agent's first.
func WithBackend(name string) Backend { return Backend(name) }

// WithWait bounds the whole call, as a deadline on its context does. Zero makes it a try.
func WithWait(wait time.Duration) Option {
	return option(func(e *entry) *Error {
		e.wait = wait
		return checkDuration("WithWait", wait)
	})
}

// WithShared takes a read lock, which excludes only exclusive holds. Writers never starve.
func WithShared() Option {
	return option(func(e *entry) *Error {
		e.acquire.Shared = true
		return nil
	})
}

// WithPermits takes one permit of a semaphore. All callers must give the same number.
func WithPermits(permits int) Option {
	return option(func(e *entry) *Error {
		if permits < 1 || int64(permits) > math.MaxUint32 {
			return newError(ErrInvalid, "WithPermits takes a number from 1 to %d, not %d",
				uint32(math.MaxUint32), permits)
		}
		e.acquire.Permits = uint32(permits)
		return nil
	})
}

// WithFair serves callers strictly in their order of arrival, across hosts.
func WithFair() Option {
	return option(func(e *entry) *Error {
		e.acquire.Fair = true
		return nil
	})
}

// WithReentrant lets a call whose context derives from [Hold.Context] share that hold. Both calls
// need it. The lock is freed by the last Unlock.
func WithReentrant() Option {
	return option(func(e *entry) *Error {
		e.reentrant = true
		return nil
	})
}

// WithMinHold keeps the name taken for this long after the grant, even if the holder is gone.
func WithMinHold(d time.Duration) Option {
	return option(func(e *entry) *Error {
		e.acquire.MinHoldMs = milliseconds(d)
		return checkDuration("WithMinHold", d)
	})
}

// WithMaxHold makes the hold lost this long after the grant. Zero is no limit.
func WithMaxHold(d time.Duration) Option {
	return option(func(e *entry) *Error {
		e.acquire.MaxHoldMs = milliseconds(d)
		return checkDuration("WithMaxHold", d)
	})
}

// WithNote attaches text that others can read, such as a leader's address.
func WithNote(note string) Option {
	return option(func(e *entry) *Error {
		e.acquire.Note = []byte(note)
		return nil
	})
}

func checkDuration(option string, d time.Duration) *Error {
	if d < 0 || d > maxDuration {
		return newError(ErrInvalid, "%s takes a duration from zero to ten years, not %v", option, d)
	}
	return nil
}

// checkRequest makes sure that a request with `size` bytes of other text can be sent.
func checkRequest(backend string, size int) *Error {
	if size+len(backend)+requestOverhead > wire.MaxRequest {
		return newError(ErrLimit, "the request is over 1 MiB: use fewer or shorter names and notes")
	}
	if !utf8.ValidString(backend) {
		return newError(ErrInvalid, "the back end's name %.64q is not UTF-8", backend)
	}
	return nil
}
