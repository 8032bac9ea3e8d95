// The state machine of a hold, as proto/README.md gives it. Invariant: an entry is reported valid
// only from a deadline that is still ahead, and one that has stopped being valid never is again.

package dlock

import (
	"time"

	"dlock.example/dlock/internal/wire"
)

type state uint8

const (
	waiting   state = iota
	held            // Under a lease of the present link.
	claiming        // Under its own deadline, until a new agent confirms it.
	parting         // Released with no link; the agent is still to be told.
	releasing       // Its release has been sent.
	lost
	ended
)

// An entry is one request for a lock, and then its grant. Re-entry gives it several Holds.
type entry struct {
	pending
	acquire   wire.Acquire
	reentrant bool
	places    map[string]int // Of several names; made at the first nested call.

	state    state
	cause    *Error // Why it stopped being valid, unless by a release.
	holds    []*Hold
	tokens   []uint64
	ticket   []byte
	attempt  uint32
	lease    *lease
	ownUntil instant // The deadline while there is no lease.
	limit    instant
	margin   time.Duration

	// Most entries have one name and one Hold, which then need no allocation of their own.
	first   Hold
	oneHold [1]*Hold
	oneName [1][]byte
}

func (e *entry) live() bool { return e.state == held || e.state == claiming }

func (e *entry) deadline() instant {
	if e.lease != nil {
		return min(e.lease.until, e.limit)
	}
	return min(e.ownUntil, e.limit)
}

// check makes e.live() true to the clock, and returns the reading. It may let go of Client.mu.
func (e *entry) check() instant {
	for {
		now := clock()
		if !e.live() || now < e.deadline() {
			return now
		}
		// A process that was paused finds its extensions waiting in the socket.
		e.client.catchUp()
		if e.live() && now >= e.deadline() {
			e.expire(now)
		}
	}
}

func (e *entry) send(now instant) {
	if e.state == waiting {
		e.acquire.WaitMs = e.waitLeft(now)
		e.sendAwaited(now, &e.acquire)
		return
	}
	if now >= e.deadline() {
		e.due(now)
		return
	}
	e.attempt++
	claim := &wire.Claim{
		Acquire: &e.acquire, Ticket: e.ticket, Attempt: e.attempt, ValidUntilUs: uint64(e.deadline()),
	}
	if e.limit != never {
		claim.LimitUs = uint64(e.limit)
	}
	e.link = e.client.link
	e.link.send(e.id, now, claim)
	if e.state == parting {
		e.sendRelease(now)
	}
}

func (e *entry) receive(reply *wire.Reply, now instant) {
	switch body := reply.Body.(type) {
	case *wire.Reply_Granted:
		e.granted(body.Granted, now)
	case *wire.Reply_Lost:
		if e.live() {
			e.lose(newError(ErrLost, "%s", body.Lost.GetMessage()), now)
		}
	case *wire.Reply_Failed:
		if e.live() {
			e.lose(newError(ErrLost, "%s", body.Failed.GetMessage()), now)
		} else {
			e.finish(agentError(body.Failed))
		}
	case *wire.Reply_Done:
		if e.state == releasing {
			e.finish(nil)
		}
	}
}

func (e *entry) granted(grant *wire.Granted, now instant) {
	switch {
	case e.state == waiting && len(grant.GetTokens()) != len(e.acquire.Names):
		e.client.abandon("it sent a grant with the wrong number of tokens")
	case e.state == waiting:
		e.tokens, e.first.tokens, e.limit = grant.Tokens, grant.Tokens, never
		if grant.LimitUs != 0 {
			e.limit = instant(grant.LimitUs)
		}
		e.join(grant, now)
		e.answer(nil)
	case e.state == claiming && now < e.deadline():
		e.join(grant, now)
	case e.state == claiming:
		// The lock may have had another holder meanwhile.
		e.expire(now)
	}
}

func (e *entry) join(grant *wire.Granted, now instant) {
	e.state = held
	if len(grant.GetTicket()) > 0 {
		e.ticket = grant.Ticket
	}
	e.margin = instant(0).until(instant(grant.GetMarginUs()))
	e.link.margin = max(e.link.margin, e.margin)
	e.lease = e.link.joinLease(grant.GetLease(), instant(grant.GetValidUntilUs()), now)
	e.client.alarms.set(&e.alarm, e.limit, now)
}

func (e *entry) leaveLease() {
	if e.lease != nil {
		e.lease.leave()
		e.ownUntil, e.lease = e.lease.until, nil
	}
}

func (e *entry) disconnected(now instant) {
	switch e.state {
	case held:
		e.leaveLease()
		e.state = claiming
		e.client.alarms.set(&e.alarm, e.deadline(), now)
	case releasing:
		e.finish(e.unconfirmed())
	}
}

func (e *entry) due(now instant) {
	switch {
	case e.state == waiting:
		if !e.endless() {
			e.abort(e.client.unavailable())
		}
	case e.live():
		e.expire(now)
	case e.state == parting && now < e.deadline():
		// The caller has waited enough, but an agent that comes in time can still free the lock.
		e.answer(e.unconfirmed())
		e.client.alarms.set(&e.alarm, e.deadline(), now)
	default:
		e.finish(e.unconfirmed())
	}
}

func (e *entry) unconfirmed() *Error {
	return newError(ErrUnavailable, "the hold was valid to its end, and the lock frees itself "+
		"within a lease, but %s", e.client.unavailable().Message)
}

func (e *entry) expire(now instant) {
	name := e.acquire.Names[0]
	switch {
	case now >= e.limit:
		e.lose(newError(ErrLost, "lock %q reached its max_hold", name), now)
	case e.client.link == nil:
		e.lose(newError(ErrLost, "lock %q ran out: %s", name, e.client.unavailable().Message), now)
	default:
		e.lose(newError(ErrLost, "lock %q ran out, since the agent at %q did not extend it in time: "+
			"see the agent's log", name, e.client.path), now)
	}
}

func (e *entry) lose(cause *Error, now instant) {
	e.invalidate(lost, cause)
	if e.known() {
		e.link.send(e.id, now, confirmLossBody)
	}
}

func (e *entry) invalidate(next state, cause *Error) {
	e.leaveLease()
	e.forget()
	e.state, e.cause = next, cause
	for _, hold := range e.holds {
		hold.endContext(cause)
	}
}

// release follows check. It reports whether the caller is to wait for an answer.
func (e *entry) release(confirm bool, now instant) bool {
	if !e.live() {
		if e.state == lost && e.known() {
			e.link.send(e.id, now, unconfirmedBody)
		}
		e.state = ended
		return false
	}
	e.leaveLease()
	e.awaited = confirm
	e.startWait(0, now)
	if e.known() {
		e.sendRelease(now)
	} else {
		e.state = parting
		e.client.alarms.set(&e.alarm, min(e.waitEnd, e.deadline()), now)
	}
	return confirm
}

func (e *entry) sendRelease(now instant) {
	if e.awaited {
		e.state = releasing
		e.sendAwaited(now, releaseBody)
		return
	}
	e.link.send(e.id, now, unconfirmedBody)
	e.finish(nil)
}

func (e *entry) finish(err *Error) {
	e.state = ended
	e.end(err)
}

func (e *entry) abort(err *Error) {
	if e.state == waiting {
		e.state = ended
		e.withdraw(err)
	}
}

func (e *entry) close() {
	if e.live() {
		e.invalidate(ended, errClosed)
	} else {
		e.finish(errClosed)
	}
}
