// What all requests share: an id, a time limit, and a caller who waits for the outcome.

package dlock

import (
	"context"
	"errors"
	"time"

	"dlock.example/dlock/internal/wire"
)

const (
	// How long a try, or a call that has no wait, gives the agent.
	patience = 3 * time.Second
	// Only the agent can tell busy from unavailable, so its verdict is awaited a little longer.
	verdictDelay = 250 * time.Millisecond
	// Room for a request's numbers, and for a claim's ticket.
	requestOverhead = 512
	forever         = time.Duration(-1)
)

var (
	pingBody        = &wire.Ping{}
	cancelBody      = &wire.Cancel{}
	confirmLossBody = &wire.ConfirmLoss{}
	releaseBody     = &wire.Release{}
	unconfirmedBody = &wire.Release{Unconfirmed: true}
)

// A call is an entry, a query or a watch. Its methods run under Client.mu.
type call interface {
	// send queues it on the present link.
	send(now instant)
	receive(reply *wire.Reply, now instant)
	disconnected(now instant)
	due(now instant)
	// abort ends it, unless it is a hold.
	abort(err *Error)
	close()
}

type pending struct {
	client *Client
	id     uint64
	link   *link // Where it was last sent.
	alarm  alarm

	wait       time.Duration // 0 is a try.
	byDeadline bool          // The wait ends at the context's deadline.
	waitEnd    instant

	awaited bool
	done    chan struct{}
	err     *Error
}

// limitWait shortens the wait to ctx's deadline.
func (p *pending) limitWait(ctx context.Context) {
	deadline, set := ctx.Deadline()
	if !set || p.wait == 0 {
		return
	}
	if left := time.Until(deadline); left <= maxDuration && (p.wait == forever || left <= p.wait) {
		p.wait, p.byDeadline = max(left, 1), true
	}
}

// begin enters a call, and sends it if there is a link.
func (c *Client) begin(ctx context.Context, self call, p *pending) *Error {
	var err *Error
	if ctx.Err() != nil {
		err = cancelled(ctx)
	}
	p.limitWait(ctx)
	p.client, p.alarm.owner = c, self
	p.awaited, p.done = true, make(chan struct{}, 1)
	now := clock()

	c.mu.Lock()
	defer c.gatherAndUnlock()
	switch {
	case c.closed:
		return errClosed
	case err != nil:
		return err
	case c.link != nil && len(c.link.unsent) > maxUnsent:
		return newError(ErrLimit, "64 MiB of requests wait for the agent at %q: see whether it is stopped",
			c.path)
	case c.lastID == 0:
		c.start()
	}
	c.lastID++
	p.id = c.lastID
	c.calls[p.id] = self
	p.startWait(p.wait, now)
	if c.link != nil {
		self.send(now)
		return nil
	}
	p.setAlarm(now)
	select {
	case c.wanted <- struct{}{}:
	default:
	}
	return nil
}

func (p *pending) startWait(wait time.Duration, now instant) {
	p.wait, p.waitEnd = wait, now.add(patience)
	if wait > 0 {
		p.waitEnd = now.add(wait)
	}
}

func (p *pending) setAlarm(now instant) {
	at := p.waitEnd
	switch {
	case p.endless():
		at = never
	case p.link != nil:
		at = at.add(verdictDelay)
	}
	p.client.alarms.set(&p.alarm, at, now)
}

// endless is false until an agent has answered, so that a wrong path is an error.
func (p *pending) endless() bool { return p.wait == forever && p.client.reached }

// waitLeft is the wait as the agent is told it.
func (p *pending) waitLeft(now instant) int64 {
	if p.wait <= 0 {
		return int64(p.wait)
	}
	return int64(max(milliseconds(now.until(p.waitEnd)), 1))
}

func (p *pending) sendAwaited(now instant, body wire.Body) {
	p.link = p.client.link
	p.link.send(p.id, now, body)
	p.setAlarm(now)
}

// known reports whether the present link knows the id.
func (p *pending) known() bool { return p.link != nil && p.link == p.client.link }

func (p *pending) withdraw(err *Error) {
	if p.known() {
		p.link.send(p.id, clock(), cancelBody)
	}
	p.end(err)
}

func (p *pending) end(err *Error) {
	p.forget()
	p.answer(err)
}

func (p *pending) forget() {
	delete(p.client.calls, p.id)
	p.client.alarms.clear(&p.alarm)
}

func (p *pending) answer(err *Error) {
	if p.awaited {
		p.awaited, p.err = false, err
		p.client.woken.Add(1)
		p.done <- struct{}{}
	}
}

// await returns the outcome of a call that has begun.
func (p *pending) await(ctx context.Context, self call) error {
	select {
	case <-p.done:
	case <-ctx.Done():
		p.interrupt(ctx, self)
		<-p.done
	}
	p.client.woken.Add(-1)
	switch {
	case p.err == nil:
		return nil
	case p.byDeadline && (p.err.Code == ErrBusy || p.err.Code == ErrUnavailable) &&
		clock().add(2*time.Millisecond) >= p.waitEnd: // The agent's timers count milliseconds.
		return p.err.because(context.DeadlineExceeded)
	}
	return p.err
}

func (p *pending) interrupt(ctx context.Context, self call) {
	timedOut := errors.Is(ctx.Err(), context.DeadlineExceeded)
	if timedOut && p.byDeadline {
		return // The agent's verdict, or the alarm, is about to come.
	}
	err := cancelled(ctx)
	c := p.client
	c.mu.Lock()
	defer c.flushAndUnlock()
	if timedOut {
		err = c.unavailable().because(err.causes...)
	}
	if p.awaited {
		self.abort(err)
	}
}
