package dlock_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"dlock.example/dlock"
	"dlock.example/dlock/dlocktest"
)

func start(t *testing.T, backends ...string) (*dlocktest.Agent, *dlock.Client) {
	t.Parallel()
	agent := dlocktest.Start(t, backends...)
	return agent, agent.Client(t)
}

// inParallel returns the first error of count calls.
func inParallel(t *testing.T, count int, call func(i int) error) (err error) {
	var outcomes []<-chan error
	for i := range count {
		outcomes = append(outcomes, inBackground(func() error { return call(i) }))
	}
	for _, outcome := range outcomes {
		if next := receive(t, outcome); err == nil {
			err = next
		}
	}
	return err
}

// The counters have no other guard, so the race detector checks the ordering too.
func TestGoroutinesExcludeEachOtherWithRisingTokens(t *testing.T) {
	_, client := start(t)
	var count, last uint64
	is(t, inParallel(t, 32, func(i int) error {
		for range 100 {
			hold := must(client.Lock(background, "counter"))
			if hold.Token() <= last {
				return errors.New("a token did not rise")
			}
			seen := count
			runtime.Gosched()
			count, last = seen+1, hold.Token()
			if err := []func() error{hold.Unlock, hold.UnlockUnconfirmed}[i%2](); err != nil {
				return err
			}
		}
		return nil
	}), nil)
	equal(t, count, 3200)
}

func TestTheWaysThatAWaitEnds(t *testing.T) {
	_, client := start(t)
	must(client.Lock(background, "a"))
	is(t, failure(client.TryLock(background, "a")), dlock.ErrBusy)
	is(t, failure(client.Lock(background, "a", dlock.WithWait(0))), dlock.ErrBusy)

	// On a starved machine the agent's verdict may come too late.
	eventually(t, "a deadline gives the agent's verdict", func() bool {
		ctx, cancel := context.WithTimeout(background, 100*time.Millisecond)
		defer cancel()
		_, err := client.Lock(ctx, "a")
		is(t, err, context.DeadlineExceeded)
		return errors.Is(err, dlock.ErrBusy)
	})

	ctx, cancel := context.WithCancelCause(background)
	waiting := inBackground(func() error { return failure(client.Lock(ctx, "a")) })
	awaitWaiters(t, client, "a")
	cancel(os.ErrProcessDone)
	is(t, receive(t, waiting), dlock.ErrCancelled, context.Canceled, os.ErrProcessDone)
	is(t, failure(client.Lock(ctx, "free")), dlock.ErrCancelled)
}

func TestCancellingAtTheGrantLeaksNothing(t *testing.T) {
	_, client := start(t)
	is(t, inParallel(t, 8, func(int) error {
		for range 1250 {
			ctx, cancel := context.WithCancel(background)
			go func() {
				runtime.Gosched()
				cancel()
			}()
			if hold, err := client.Lock(ctx, "a"); err == nil {
				is(t, hold.Unlock(), nil)
			} else if !errors.Is(err, dlock.ErrCancelled) {
				return err
			}
		}
		return nil
	}), nil)
	must(client.Lock(background, "a", dlock.WithWait(patience)))
}

func TestAHoldsContextKeepsValuesAndOutlivesTheWait(t *testing.T) {
	agent, client := start(t)
	type key struct{}
	ctx, cancel := context.WithTimeout(context.WithValue(background, key{}, 7), patience)
	kept, lost := must(client.Lock(ctx, "kept")), must(client.Lock(ctx, "lost"))
	cancel()
	_, hasDeadline := kept.Context().Deadline()
	equal(t, hasDeadline, false)
	equal(t, kept.Context().Value(key{}), any(7))

	child, stop := context.WithCancel(lost.Context())
	defer stop()
	agent.Lose(t, "lost")
	receive(t, child.Done())
	is(t, context.Cause(child), dlock.ErrLost)
	is(t, lost.Unlock(), dlock.ErrLost)

	is(t, kept.Context().Err(), nil)
	is(t, receive(t, inBackground(kept.Unlock)), nil)
	is(t, context.Cause(kept.Context()), dlock.ErrReleased)
}

func TestDoReleasesWhateverTheWorkDoes(t *testing.T) {
	_, client := start(t)
	ctx, cancel := context.WithCancel(background)
	is(t, client.Do(ctx, "a", func(inner context.Context, _ uint64) error {
		is(t, failure(client.Lock(inner, "a")), dlock.ErrInvalid)
		cancel()
		return inner.Err()
	}), context.Canceled)
	func() {
		defer func() { equal(t, recover(), any("boom")) }()
		client.Do(background, "a", func(context.Context, uint64) error { panic("boom") })
	}()
	is(t, client.Do(background, "a", func(inner context.Context, _ uint64) error {
		receive(t, inner.Done())
		return nil
	}, dlock.WithMaxHold(200*time.Millisecond)), dlock.ErrLost)
}

func TestReentry(t *testing.T) {
	agent, client := start(t)
	again, shared := dlock.WithReentrant(), dlock.WithShared()
	outer := must(client.LockAll(background, []string{"a", "b"}, again))
	between := must(client.Lock(outer.Context(), "c"))
	inner := must(client.Lock(between.Context(), "b", again, shared))
	equal(t, inner.Token(), outer.Tokens()[1])

	is(t, failure(client.Lock(inner.Context(), "a")), dlock.ErrInvalid)
	is(t, failure(client.Lock(inner.Context(), "c", again)), dlock.ErrInvalid)
	is(t, failure(client.LockAll(inner.Context(), []string{"a", "d"}, again)), dlock.ErrInvalid)
	is(t, failure(client.TryLock(inner.Context(), "a")), dlock.ErrBusy)
	is(t, failure(client.TryLock(dlock.Detach(inner.Context()), "a", again)), dlock.ErrBusy)
	is(t, failure(agent.Client(t).TryLock(inner.Context(), "a", again)), dlock.ErrBusy)

	is(t, outer.Unlock(), nil)
	equal(t, inner.Valid() && !outer.Valid(), true)
	is(t, failure(client.TryLock(background, "a")), dlock.ErrBusy)
	is(t, inner.Unlock(), nil)

	reader := must(client.TryLock(background, "a", again, shared))
	is(t, failure(client.Lock(reader.Context(), "a", again)), dlock.ErrInvalid)
	agent.Lose(t, "a")
	receive(t, reader.Context().Done())
	is(t, failure(client.Lock(reader.Context(), "a", again, shared)), dlock.ErrLost)

	permit := must(client.Lock(background, "pool", dlock.WithPermits(2)))
	must(client.Lock(permit.Context(), "pool", dlock.WithPermits(2)))
	is(t, failure(client.TryLock(background, "pool", dlock.WithPermits(2))), dlock.ErrBusy)
}

func TestBadArguments(t *testing.T) {
	_, client := start(t)
	for _, option := range []dlock.Option{
		nil, dlock.WithWait(-1), dlock.WithMinHold(-time.Second), dlock.WithMaxHold(1 << 62),
		dlock.WithPermits(0), dlock.WithBackend("\xff"), dlock.WithBackend("absent"),
	} {
		is(t, failure(client.Lock(background, "a", option)), dlock.ErrInvalid)
	}
	for _, name := range []string{"", "a\x00", "\xff"} {
		is(t, failure(client.Lock(background, name)), dlock.ErrInvalid)
	}
	is(t, failure(client.LockAll(background, nil)), dlock.ErrInvalid)
	huge := strings.Repeat("a", 1<<20)
	is(t, failure(client.Lock(background, huge)), dlock.ErrLimit)
	is(t, failure(client.Inspect(background, huge)), dlock.ErrLimit)
	must(client.Lock(background, "库存/{🔒} \n"))
}

func TestCloseEndsCallsAndFreesLocks(t *testing.T) {
	agent, client := start(t)
	other := agent.Client(t)
	hold := must(client.Lock(background, "mine"))
	must(other.Lock(background, "theirs"))
	waiting := inBackground(func() error { return failure(client.Lock(background, "theirs")) })
	awaitWaiters(t, other, "theirs")
	is(t, client.Close(), nil)
	is(t, receive(t, waiting), dlock.ErrClosed)
	is(t, context.Cause(hold.Context()), dlock.ErrClosed)
	is(t, failure(client.Lock(background, "a")), dlock.ErrClosed)
	must(other.Lock(background, "mine", dlock.WithWait(patience)))
}

func TestAForgottenClientKeepsItsLock(t *testing.T) {
	agent, client := start(t, "local://?lease=2s")
	must(must(dlock.New(agent.URL)).Lock(background, "a"))
	for range 3 {
		runtime.GC()
	}
	_, err := client.Lock(background, "a", dlock.WithWait(3*time.Second))
	equal(t, err != nil, true)
	is(t, failure(client.TryLock(background, "a")), dlock.ErrBusy)
}

func TestWatchFollowsHoldersAcrossARestart(t *testing.T) {
	agent, client := start(t, "first=local://", "second=local://")
	second := dlock.WithBackend("second")
	ctx, cancel := context.WithTimeout(background, patience)
	defer cancel()
	next, stop := iter.Pull2(client.Watch(ctx, "leader", second))
	defer stop()
	holders := func() []dlock.Party {
		info, err, _ := next()
		is(t, err, nil)
		return info.Holders
	}
	equal(t, len(holders()), 0)
	is(t, agent.Restart(), nil)
	hold := must(client.Lock(background, "leader", second, dlock.WithNote("me")))
	leader := holders()[0]
	equal(t, leader.Token == hold.Token() && leader.Note == "me" && leader.PID == os.Getpid(), true)
	equal(t, must(client.Inspect(background, "leader")).HolderCount, 0)
	equal(t, must(client.Break(background, "leader", hold.Token(), "a test", second)), 1)
	equal(t, len(holders()), 0)
	cancel()
	_, err, _ := next()
	is(t, err, dlock.ErrCancelled)
}

func TestManyHoldsAreListedOnceEach(t *testing.T) {
	_, client := start(t)
	is(t, inParallel(t, 50, func(i int) error {
		for j := range 100 {
			must(client.Lock(background, fmt.Sprintf("many/%d/%d", i, j)))
		}
		return nil
	}), nil)
	must(client.Lock(background, "other"))
	listed := 0
	for info, err := range client.List(background, "many/") {
		is(t, err, nil)
		listed += info.HolderCount
	}
	equal(t, listed, 5000)
	equal(t, len(must(client.Diagnose(background))) > 0, true)
}

// BenchmarkCycle shows the cost of a lock and release, alone and beside many other holds.
func BenchmarkCycle(b *testing.B) {
	for _, holds := range []int{0, 100_000} {
		client := dlocktest.Start(b).Client(b)
		for i := range holds {
			must(client.Lock(background, fmt.Sprint(i)))
		}
		b.Run(fmt.Sprint(holds, "-holds"), func(b *testing.B) {
			b.ReportAllocs()
			for range b.N {
				must(client.Lock(background, "a")).Unlock()
			}
		})
	}
}

// Not parallel, since it weighs the whole heap.
func TestReleasedHoldsLeaveNoMemoryBehind(t *testing.T) {
	const cycles = 3000
	client := dlocktest.Start(t, "local://?lease=1h").Client(t)
	heapAfter := func(count int) int {
		for range count {
			is(t, must(client.Lock(background, "a")).Unlock(), nil)
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := heapAfter(10)
	if each := (heapAfter(cycles) - before) / cycles; each > 40 {
		t.Fatalf("%d bytes are kept for each hold", each)
	}
}

func TestClosingDuringAWriteEndsTheCall(t *testing.T) {
	agent, _ := start(t)
	for range 500 {
		client := agent.Client(t)
		asking := inBackground(func() error {
			for {
				if err := client.Ping(background); err != nil {
					return err
				}
			}
		})
		is(t, client.Ping(background), nil)
		client.Close()
		is(t, receive(t, asking), dlock.ErrClosed)
	}
}
