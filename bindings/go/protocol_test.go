package dlock_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"dlock.example/dlock"
	"dlock.example/dlock/internal/wire"
)

func TestASilentAgentLosesTheHoldByTheClientsClock(t *testing.T) {
	t.Parallel()
	agent, hold, request := newStage(t).holding(300 * time.Millisecond)
	receive(t, hold.Context().Done())
	is(t, context.Cause(hold.Context()), dlock.ErrLost)
	equal(t, hold.Remaining(), 0)
	confirmation := agent.next()
	equal(t, confirmation.GetConfirmLoss() != nil && confirmation.Id == request.Id, true)
	equal(t, confirmation.ClockUs >= request.ClockUs+300_000, true)
	is(t, hold.Unlock(), dlock.ErrLost)
	equal(t, agent.next().GetRelease().GetUnconfirmed(), true)
	is(t, hold.Unlock(), nil)
}

func TestAnExtensionIsAnsweredAndNeverShortens(t *testing.T) {
	t.Parallel()
	agent, hold, request := newStage(t).holding(time.Minute)
	for _, until := range []uint64{request.ClockUs + 3600e6, 1} {
		agent.say(&wire.Reply{Body: &wire.Reply_Deadline{Deadline: &wire.Deadline{Lease: 1, ValidUntilUs: until}}})
		equal(t, agent.next().GetPing() != nil, true)
		equal(t, hold.Remaining() > 50*time.Minute, true)
	}
}

func TestAnAgentThatDoesNotReadDelaysNoLossNotice(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	_, hold, _ := s.holding(time.Second)
	note := dlock.WithNote(strings.Repeat("n", 900_000))
	eventually(t, "the backlog is refused", func() bool {
		_, err := s.client.Lock(background, "b", note, dlock.WithWait(time.Millisecond), dlock.WithFair())
		for range 40 {
			go s.client.Lock(background, "b", note)
		}
		return errors.Is(err, dlock.ErrLimit)
	})
	receive(t, hold.Context().Done())
	is(t, hold.Unlock(), dlock.ErrLost)
}

func TestClaimsGoFirstAndCountTheirAttempts(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	agent, hold, request := s.holding(time.Minute)
	go s.client.Lock(background, "b", dlock.WithWait(time.Hour))
	agent.next()
	for attempt := range uint32(2) {
		agent.Close()
		agent = s.accept()
		claim := agent.next()
		equal(t, claim.Id, request.Id)
		equal(t, claim.GetClaim().GetAttempt(), attempt+1)
		equal(t, string(claim.GetClaim().GetTicket()), "secret")
		equal(t, agent.next().GetAcquire().GetWaitMs() <= 3600_000, true)
		agent.say(granting(claim, time.Duration(attempt+1)*time.Hour))
		eventually(t, "the claim counts", func() bool {
			return hold.Remaining() > time.Duration(attempt+1)*50*time.Minute
		})
	}
	equal(t, hold.Token(), request.Id<<8)
	equal(t, strings.Contains(fmt.Sprintf("%v %+v", hold, hold.Context()), "secret"), false)
}

func TestAClaimAnsweredAfterTheDeadlineRevivesNothing(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	agent, hold, _ := s.holding(3 * time.Second)
	agent.Close()
	agent = s.accept()
	claim := agent.next()
	equal(t, agent.next().GetConfirmLoss() != nil, true)
	agent.say(granting(claim, time.Hour))
	pinged := inBackground(func() error { return s.client.Ping(background) })
	agent.say(&wire.Reply{Id: agent.next().Id, Body: &wire.Reply_Done{Done: &wire.Done{}}})
	is(t, receive(t, pinged), nil)
	is(t, hold.Err(), dlock.ErrLost)
}

func TestAReleaseWithNoAgentIsDeliveredLater(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	agent, hold, _ := s.holding(time.Minute)
	s.listener.Close()
	agent.Close()
	is(t, failure(s.client.Lock(background, "b", dlock.WithWait(time.Second))), dlock.ErrUnavailable)
	is(t, hold.Unlock(), dlock.ErrUnavailable)
	is(t, hold.Err(), dlock.ErrReleased)
	s.listen()
	agent = s.accept()
	equal(t, agent.next().GetClaim() != nil, true)
	equal(t, agent.next().GetRelease() != nil, true)
}

func TestASentReleaseOrBreakIsNeverRepeated(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	agent, hold, _ := s.holding(time.Minute)
	released := inBackground(hold.Unlock)
	broken := inBackground(func() error { return failure(s.client.Break(background, "b", 0, "")) })
	agent.next()
	agent.next()
	agent.Close()
	is(t, receive(t, released), dlock.ErrUnavailable)
	is(t, receive(t, broken), dlock.ErrUnavailable)
	go s.client.Ping(background)
	equal(t, s.accept().next().GetPing() != nil, true)
}

func TestNonsenseLosesTheHoldsAMarginBeforeTheSocketCloses(t *testing.T) {
	t.Parallel()
	for _, nonsense := range []string{"\x07", "\x01\xff\x00\x00\x00\x00\x00\x00\x00", "\x01\x00\x00\x00\x00\x00\x00\x00\x01\xff"} {
		agent, hold, _ := newStage(t).holding(time.Hour)
		sent := time.Now()
		must(agent.Write([]byte(nonsense)))
		agent.awaitHangUp()
		equal(t, time.Since(sent) >= margin, true)
		is(t, hold.Err(), dlock.ErrLost)
	}
}

func TestRefusalsAndUnknownReplies(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	lock := func() error { return failure(s.client.Lock(background, "a")) }
	outcome := inBackground(lock)
	agent := s.accept()
	id := agent.next().Id
	agent.say(&wire.Reply{Id: id})
	agent.say(failing(id+99, wire.Code_CODE_BUSY))
	agent.say(failing(id, 77))
	is(t, receive(t, outcome), dlock.ErrUnavailable)

	outcome = inBackground(lock)
	agent.next()
	agent.say(failing(0, wire.Code_CODE_UNSUPPORTED))
	is(t, receive(t, outcome), dlock.ErrUnsupported)
	agent.awaitHangUp()
}

func TestAFrozenAgentIsUnavailableAndNotBusy(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	agent, _, _ := s.holding(time.Hour)
	ctx, cancel := context.WithTimeout(background, time.Second)
	defer cancel()
	_, err := s.client.Lock(ctx, "b")
	is(t, err, dlock.ErrUnavailable, context.DeadlineExceeded)
	equal(t, strings.Contains(err.Error(), s.path), true)
	equal(t, agent.next().GetAcquire().GetWaitMs() <= 1000, true)
	equal(t, agent.next().GetCancel() != nil, true)
}

func TestAWrongPathIsAnErrorEvenWithNoLimit(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.listener.Close()
	_, err := s.client.Lock(background, "a")
	is(t, err, dlock.ErrUnavailable)
	equal(t, strings.Contains(err.Error(), s.path), true)
}

// Not parallel, so every goroutine of the package is this test's.
func TestNoGoroutineOutlivesClose(t *testing.T) {
	stacks := func() string {
		all := make([]byte, 1<<20)
		return string(all[:runtime.Stack(all, true)])
	}
	const started = "created by dlock.example/dlock.(*Client)"
	before := strings.Count(stacks(), started)

	s := newStage(t)
	agent, _, _ := s.holding(time.Hour)
	must(agent.Write([]byte("nonsense, which leaves a socket to be closed later")))
	blocked := inBackground(func() error {
		return failure(s.client.Lock(background, "b", dlock.WithNote(strings.Repeat("n", 900_000))))
	})
	s.accept()
	equal(t, strings.Count(stacks(), started) > before, true)
	is(t, s.client.Close(), nil)
	is(t, receive(t, blocked), dlock.ErrClosed)
	eventually(t, "the goroutines have returned", func() bool { return strings.Count(stacks(), started) <= before })
}
