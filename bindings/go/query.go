// The calls that have one answer and take no lock.

package dlock

import (
	"context"
	"iter"

	"dlock.example/dlock/internal/wire"
)

// Inspect tells who holds and who waits for a lock, on any host.
func (c *Client) Inspect(ctx context.Context, name string, backend ...Backend) (LockInfo, error) {
	inspect := &wire.Inspect{Backend: chosen(backend), Name: []byte(name)}
	q := &query{body: inspect}
	if err := c.ask(ctx, q, inspect.Backend, len(name)); err != nil {
		return LockInfo{}, err
	}
	return onlyLock(q.reply.GetListing()), nil
}

// List yields each lock in use whose name starts with prefix, once and in no order, fetching a page
// at a time. An error is the last thing yielded.
func (c *Client) List(ctx context.Context, prefix string, backend ...Backend) iter.Seq2[LockInfo, error] {
	return func(yield func(LockInfo, error) bool) {
		list := &wire.List{Backend: chosen(backend), Prefix: []byte(prefix)}
		seen := map[string]bool{}
		for more := true; more; more = list.Cursor != "" {
			q := &query{body: list}
			if err := c.ask(ctx, q, list.Backend, len(prefix)+len(list.Cursor)); err != nil {
				yield(LockInfo{}, err)
				return
			}
			page := q.reply.GetListing()
			for _, lock := range page.GetLocks() {
				if !seen[lock.Name] && !yield(lockInfo(lock, page), nil) {
					return
				}
				seen[lock.Name] = true
			}
			list.Cursor = page.GetCursor()
		}
	}
}

// Break makes the hold with this token lost, or every hold of the name if token is 0, and returns
// how many. A holder is told before anyone else is granted the lock. The agent logs the reason, and
// allows this only to root and its own user.
func (c *Client) Break(ctx context.Context, name string, token uint64, reason string,
	backend ...Backend) (int, error) {
	revoke := &wire.Revoke{
		Backend: chosen(backend), Name: []byte(name), Token: token, Reason: []byte(reason),
	}
	q := &query{body: revoke}
	err := c.ask(ctx, q, revoke.Backend, len(name)+len(reason))
	return int(q.reply.GetDone().GetCount()), err
}

// Ping succeeds if the agent answers at all.
func (c *Client) Ping(ctx context.Context) error {
	return c.ask(ctx, &query{body: pingBody}, "", 0)
}

// WaitReady returns once the back end, or every one if none is named, can grant locks. ctx bounds
// the wait as it does for [Client.Lock].
func (c *Client) WaitReady(ctx context.Context, backend ...Backend) error {
	ready := &wire.Ready{Backend: chosen(backend)}
	q := &query{body: ready}
	q.wait = forever
	return c.ask(ctx, q, ready.Backend, 0)
}

// Diagnose checks the set-up of the back end, or of every one, as `dlock doctor` does.
func (c *Client) Diagnose(ctx context.Context, backend ...Backend) ([]Finding, error) {
	diagnose := &wire.Diagnose{Backend: chosen(backend)}
	q := &query{body: diagnose}
	err := c.ask(ctx, q, diagnose.Backend, 0)
	return findings(q.reply.GetReport()), err
}

// chosen lets the last one count, as with other options.
func chosen(backends []Backend) string {
	if len(backends) == 0 {
		return ""
	}
	return string(backends[len(backends)-1])
}

type query struct {
	pending
	body  wire.Body
	reply wire.Reply
}

func (c *Client) ask(ctx context.Context, q *query, backend string, size int) error {
	if err := checkRequest(backend, size); err != nil {
		return err
	}
	if err := c.begin(ctx, q, &q.pending); err != nil {
		return err
	}
	return q.await(ctx, q)
}

func (q *query) send(now instant) {
	if ready, waits := q.body.(*wire.Ready); waits {
		ready.WaitMs = q.waitLeft(now)
	}
	q.sendAwaited(now, q.body)
}

func (q *query) receive(reply *wire.Reply, _ instant) {
	switch body := reply.Body.(type) {
	case *wire.Reply_Failed:
		q.end(agentError(body.Failed))
	case *wire.Reply_Done, *wire.Reply_Listing, *wire.Reply_Report:
		q.reply.Body = body
		q.end(nil)
	}
}

func (q *query) disconnected(instant) {
	// Sent again, it could break a later holder's lock.
	if _, breaks := q.body.(*wire.Revoke); breaks && q.link != nil {
		q.end(q.client.unavailable())
	}
}

func (q *query) due(instant) {
	if !q.endless() {
		q.withdraw(q.client.unavailable())
	}
}

func (q *query) abort(err *Error) { q.withdraw(err) }

func (q *query) close() { q.end(errClosed) }
