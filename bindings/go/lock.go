// The calls that take locks.

package dlock

import (
	"context"
	"errors"
)

// Lock waits for the lock called name: any 1 to 512 bytes of UTF-8 without NUL.
//
// ctx bounds the wait, not the hold. At its deadline the error matches [context.DeadlineExceeded],
// and also [ErrBusy] or [ErrUnavailable]; learning which can take up to 250 ms more if the agent is
// frozen. With no limit, Lock gives up only if the client has never reached an agent, after 3 s.
func (c *Client) Lock(ctx context.Context, name string, options ...Option) (*Hold, error) {
	return c.acquire(ctx, []string{name}, false, options)
}

// TryLock gives [ErrBusy] rather than wait for a holder. It waits up to 3 s for the back end.
func (c *Client) TryLock(ctx context.Context, name string, options ...Option) (*Hold, error) {
	return c.acquire(ctx, []string{name}, true, options)
}

// LockAll takes all the names or none, in an order that cannot deadlock. See [Hold.Tokens].
func (c *Client) LockAll(ctx context.Context, names []string, options ...Option) (*Hold, error) {
	return c.acquire(ctx, names, false, options)
}

// TryLockAll is to [Client.LockAll] as [Client.TryLock] is to [Client.Lock].
func (c *Client) TryLockAll(ctx context.Context, names []string, options ...Option) (*Hold, error) {
	return c.acquire(ctx, names, true, options)
}

// Do runs work under the lock, and releases it even if work panics. work's context ends when ctx
// does or the lock is lost. Do returns work's error, joined with [ErrLost] or [ErrClosed] if the
// hold did not last. A release that could not be confirmed is no error, since the work was safe.
func (c *Client) Do(ctx context.Context, name string,
	work func(ctx context.Context, token uint64) error, options ...Option) (err error) {
	hold, err := c.Lock(ctx, name, options...)
	if err != nil {
		return err
	}
	defer func() {
		ending := hold.Unlock()
		if ending != nil && !errors.Is(ending, ErrUnavailable) && !errors.Is(err, ending) {
			err = errors.Join(err, ending)
		}
	}()
	scope, cancel := context.WithCancelCause(ctx)
	defer cancel(ErrReleased)
	life := hold.Context()
	defer context.AfterFunc(life, func() { cancel(context.Cause(life)) })()
	return work(&holdContext{Context: scope, hold: hold, cancel: cancel}, hold.Token())
}

func (c *Client) acquire(ctx context.Context, names []string, try bool, options []Option) (*Hold, error) {
	e, err := newEntry(names, options)
	if err != nil {
		return nil, err
	}
	if try {
		e.wait = 0
	}
	e.first.parent = ctx
	if holder := holderOf(ctx); holder != nil {
		if hold, err := c.reenter(holder, e); hold != nil || err != nil {
			return hold, err
		}
	}
	if err := c.begin(ctx, e, &e.pending); err != nil {
		return nil, err
	}
	if err := e.await(ctx, e); err != nil {
		return nil, err
	}
	return &e.first, nil
}

func newEntry(names []string, options []Option) (*entry, *Error) {
	if len(names) == 0 {
		return nil, newError(ErrInvalid, "there is no name to lock: give at least one")
	}
	e := &entry{}
	e.wait, e.first.entry = forever, e
	e.holds = append(e.oneHold[:0], &e.first)
	for _, option := range options {
		if option == nil {
			return nil, newError(ErrInvalid, "an option is nil: leave it out")
		}
		if err := option.apply(e); err != nil {
			return nil, err
		}
	}
	const fieldOverhead = 3
	size := len(e.acquire.Note)
	for _, name := range names {
		size += len(name) + fieldOverhead
	}
	if err := checkRequest(e.acquire.Backend, size); err != nil {
		return nil, err
	}
	e.acquire.Names = e.oneName[:0]
	for _, name := range names {
		e.acquire.Names = append(e.acquire.Names, []byte(name))
	}
	return e, nil
}
