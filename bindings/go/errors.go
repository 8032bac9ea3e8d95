// The outcomes of a call that fails.

package dlock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"dlock.example/dlock/internal/wire"
)

// A Code is a kind of failure, to be matched with [errors.Is].
type Code int

const (
	// ErrBusy means that someone else holds the lock.
	ErrBusy = Code(wire.Code_CODE_BUSY)
	// ErrUnavailable means that the agent or server cannot answer, or that a grace period runs.
	ErrUnavailable = Code(wire.Code_CODE_UNAVAILABLE)
	// ErrLost means that a hold ended without its holder's say.
	ErrLost = Code(wire.Code_CODE_LOST)
	// ErrCancelled means that the call's context ended.
	ErrCancelled = Code(wire.Code_CODE_CANCELLED)
	// ErrInvalid means that the call can never succeed as written.
	ErrInvalid = Code(wire.Code_CODE_INVALID)
	// ErrUnsupported means that the agent or its back end cannot do this.
	ErrUnsupported = Code(wire.Code_CODE_UNSUPPORTED)
	// ErrDenied means that a permission is missing.
	ErrDenied = Code(wire.Code_CODE_DENIED)
	// ErrLimit means that a stated limit was reached.
	ErrLimit = Code(wire.Code_CODE_LIMIT)
	// ErrClosed means that the client was closed.
	ErrClosed = Code(wire.Code_CODE_CLOSED)
)

// ErrReleased is what [Hold.Err] gives after [Hold.Unlock].
var ErrReleased = errors.New("dlock: the lock was released")

var errClosed = newError(ErrClosed, "the client is closed; make another with dlock.New")

// Name is "BUSY" for [ErrBusy], and so on.
func (c Code) Name() string {
	if name, known := wire.Code_name[int32(c)]; known {
		return name[len("CODE_"):]
	}
	return "UNSPECIFIED"
}

func (c Code) Error() string { return "dlock: " + c.Name() }

// An Error is a failure with its cause and remedy. It wraps its Code and, if the call's context
// ended it, that context's error and cause.
type Error struct {
	Code    Code
	Message string
	// RetryAfter is how much longer a grace period runs, with [ErrUnavailable].
	RetryAfter time.Duration

	causes []error
}

func (e *Error) Error() string { return e.Code.Error() + ": " + e.Message }

// Unwrap serves [errors.Is] and [errors.As].
func (e *Error) Unwrap() []error { return append([]error{e.Code}, e.causes...) }

func newError(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// because returns a copy, since one Error may end many calls.
func (e *Error) because(causes ...error) *Error {
	wrapped := *e
	wrapped.causes = causes
	return &wrapped
}

func agentError(failed *wire.Failed) *Error {
	code := Code(failed.GetCode())
	if code < ErrBusy || code > ErrClosed {
		code = ErrUnavailable
	}
	return &Error{
		Code:       code,
		Message:    failed.GetMessage(),
		RetryAfter: duration(uint64(failed.GetRetryAfterMs())),
	}
}

func cancelled(ctx context.Context) *Error {
	cause := context.Cause(ctx)
	return newError(ErrCancelled, "the call's context ended: %v", cause).because(ctx.Err(), cause)
}
