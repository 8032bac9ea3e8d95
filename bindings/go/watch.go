// Following a lock's holders.

package dlock

import (
	"context"
	"iter"
	"slices"

	"dlock.example/dlock/internal/wire"
)

// Watch yields a lock's state at once, and again whenever its holders change, without polling. A
// slow reader gets only the latest state. It outlasts restarts of the agent, and goes on until the
// loop is left or an error is yielded: [ErrCancelled] when ctx ends.
func (c *Client) Watch(ctx context.Context, name string, backend ...Backend) iter.Seq2[LockInfo, error] {
	return func(yield func(LockInfo, error) bool) {
		w := &watch{changed: make(chan struct{}, 1)}
		if err := w.open(ctx, c, &wire.Watch{Backend: chosen(backend), Name: []byte(name)}); err != nil {
			yield(LockInfo{}, err)
			return
		}
		defer w.stop()
		var last *LockInfo
		for {
			info, err := w.next(ctx)
			if err != nil {
				yield(LockInfo{}, err)
				return
			}
			if last != nil && slices.EqualFunc(last.Holders, info.Holders, sameHolder) {
				continue
			}
			last = &LockInfo{Holders: slices.Clone(info.Holders)}
			if !yield(info, nil) {
				return
			}
		}
	}
}

func sameHolder(a, b Party) bool { return a.Token == b.Token && a.Released == b.Released }

// A watch is a query that goes on after its first answer.
type watch struct {
	query
	changed chan struct{}
	latest  *wire.Listing
	failure *Error
}

func (w *watch) open(ctx context.Context, c *Client, body *wire.Watch) error {
	w.body = body
	if err := checkRequest(body.Backend, len(body.Name)); err != nil {
		return err
	}
	if err := c.begin(ctx, w, &w.pending); err != nil {
		return err
	}
	return w.await(ctx, w)
}

func (w *watch) next(ctx context.Context) (LockInfo, error) {
	for ctx.Err() == nil {
		w.client.mu.Lock()
		latest, failure := w.latest, w.failure
		w.latest = nil
		w.client.mu.Unlock()
		if latest != nil {
			return onlyLock(latest), nil
		}
		if failure != nil {
			return LockInfo{}, failure
		}
		select {
		case <-w.changed:
		case <-ctx.Done():
		}
	}
	return LockInfo{}, cancelled(ctx)
}

func (w *watch) stop() {
	w.client.mu.Lock()
	defer w.client.flushAndUnlock()
	if w.failure == nil {
		w.withdraw(nil)
	}
}

func (w *watch) receive(reply *wire.Reply, now instant) {
	switch body := reply.Body.(type) {
	case *wire.Reply_Failed:
		w.fail(agentError(body.Failed))
	case *wire.Reply_Listing:
		w.latest, w.wait = body.Listing, forever
		w.setAlarm(now)
		w.answer(nil)
		w.signal()
	}
}

func (w *watch) abort(err *Error) {
	w.withdraw(err)
	w.fail(err)
}

func (w *watch) close() { w.fail(errClosed) }

func (w *watch) fail(err *Error) {
	w.failure = err
	w.end(err)
	w.signal()
}

func (w *watch) signal() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}
