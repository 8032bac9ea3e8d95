// What a holder has in hand.

package dlock

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// A Hold is one caller's possession of a lock. The agent keeps it alive until it is released, and
// any goroutine may release it.
type Hold struct {
	entry  *entry
	tokens []uint64
	parent context.Context
	outer  *Hold // The hold in whose context this one was taken.

	// Under Client.mu.
	context *holdContext

	released atomic.Bool // Set under Client.mu, but read by other clients too.
}

// Token is the fencing token: below 2^63, and above that of every earlier grant of the name if the
// hold is exclusive. Have the store refuse a write whose token is below the highest it has seen.
func (h *Hold) Token() uint64 { return h.tokens[0] }

// Tokens has a token for each name given to [Client.LockAll], in the same order.
func (h *Hold) Tokens() []uint64 { return slices.Clone(h.tokens) }

// Valid reports whether the lock is held at this instant. It does not wait for the agent.
func (h *Hold) Valid() bool { return h.Err() == nil }

// Err is nil while the hold is valid, and then matches [ErrLost], [ErrReleased] or [ErrClosed].
func (h *Hold) Err() error {
	c := h.entry.client
	c.mu.Lock()
	defer c.flushAndUnlock()
	h.entry.check()
	return h.ending()
}

func (h *Hold) ending() error {
	switch {
	case h.entry.cause != nil:
		return h.entry.cause
	case h.released.Load():
		return ErrReleased
	}
	return nil
}

// Remaining is how long the hold stays valid if it is never extended again.
func (h *Hold) Remaining() time.Duration {
	c := h.entry.client
	c.mu.Lock()
	defer c.flushAndUnlock()
	now := h.entry.check()
	if h.ending() != nil {
		return 0
	}
	return now.until(h.entry.deadline())
}

// Context ends when the hold does, with [Hold.Err] as its [context.Cause]. After a loss, that is a
// fifth of a lease before anyone else is granted the lock. It has the values of the context that
// the lock was taken with, but neither its deadline nor its cancellation.
func (h *Hold) Context() context.Context {
	c := h.entry.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if h.context == nil {
		ctx, cancel := context.WithCancelCause(context.WithoutCancel(h.parent))
		h.context = &holdContext{Context: ctx, hold: h, cancel: cancel}
		h.endContext(h.ending())
	}
	return h.context
}

func (h *Hold) endContext(cause error) {
	if h.context != nil && cause != nil {
		h.context.cancel(cause)
	}
}

// Unlock ends the hold, and waits up to about 3 s for the server to confirm. [ErrLost] means that
// the hold had been lost. [ErrUnavailable] means that it was valid to its end, and that the lock
// frees itself within a lease. A second Unlock does nothing.
func (h *Hold) Unlock() error { return h.release(true) }

// UnlockUnconfirmed saves Unlock's round trip, so a try from another host may still find the lock
// held just afterwards.
func (h *Hold) UnlockUnconfirmed() error { return h.release(false) }

func (h *Hold) release(confirm bool) error {
	e := h.entry
	c := e.client
	c.mu.Lock()
	now := e.check()
	if h.released.Load() {
		c.flushAndUnlock()
		return nil
	}
	h.released.Store(true)
	h.endContext(ErrReleased)
	e.holds = without(e.holds, h)
	cause := e.cause
	awaited := len(e.holds) == 0 && e.release(confirm, now)
	c.gatherAndUnlock()
	if awaited {
		<-e.done
		c.woken.Add(-1)
		cause = e.err
	}
	if cause != nil {
		return cause
	}
	return nil
}

// without looks from the end, since holds are mostly released in reverse order.
func without(holds []*Hold, hold *Hold) []*Hold {
	i := len(holds) - 1
	for holds[i] != hold {
		i--
	}
	return slices.Delete(holds, i, i+1)
}

// String names the hold without showing its insides, which include a secret.
func (h *Hold) String() string {
	return fmt.Sprintf("dlock.Hold(%q, token %d)", h.entry.acquire.Names[0], h.entry.tokens[0])
}

type holdContext struct {
	context.Context
	hold   *Hold
	cancel context.CancelCauseFunc
}

// Err looks at the clock, since after a pause the caller may run before the alarm does.
func (c *holdContext) Err() error {
	if c.Context.Err() == nil {
		if cause := c.hold.Err(); cause != nil {
			c.cancel(cause)
		}
	}
	return c.Context.Err()
}

func (c *holdContext) Value(key any) any {
	if key == (holderKey{}) {
		return c.hold
	}
	return c.Context.Value(key)
}

func (c *holdContext) String() string { return c.hold.String() + ".Context" }
