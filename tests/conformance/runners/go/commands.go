// The runner's commands.

package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"dlock.example/dlock"
)

type runner struct {
	client  atomic.Pointer[dlock.Client]
	holds   sync.Map
	watches sync.Map
}

type hold struct {
	*dlock.Hold
	released atomic.Bool
}

type watch func() (dlock.LockInfo, error)

type actor struct {
	*runner
	turn  sync.Mutex
	owned []*hold
}

func (a *actor) do(verb string, args []string) ([]any, error) {
	client, ctx := a.client.Load(), context.Background()
	switch verb {
	case "open":
		return nil, a.open(args[0])
	case "close":
		return nil, client.Close()
	case "acquire":
		return a.acquire(args[0], args[1:])
	case "release", "valid", "wait_lost", "on_lost":
		found, _ := a.holds.Load(args[0])
		return found.(*hold).do(verb, args)
	case "inspect":
		return describe(client.Inspect(ctx, args[0]))
	case "list":
		return list(client, args[0])
	case "break":
		count, err := client.Break(ctx, args[0], 0, "")
		return []any{count}, err
	case "watch":
		return nil, a.watch(args[0], args[1])
	case "next":
		found, _ := a.watches.Load(args[0])
		return describe(found.(watch)())
	case "count":
		return nil, count(client, args[0], args[1], number(args[2]))
	}
	return nil, fmt.Errorf("no command %q", verb)
}

func (r *runner) open(url string) error {
	if old := r.client.Load(); old != nil {
		old.Close()
	}
	client, err := dlock.New(url)
	if err == nil {
		r.client.Store(client)
	}
	return err
}

// context stands for the actor's holds. A lost hold does not cancel it, as it would not a thread.
func (a *actor) context() context.Context {
	for len(a.owned) > 0 {
		newest := a.owned[len(a.owned)-1]
		if !newest.released.Load() {
			return context.WithoutCancel(newest.Context())
		}
		a.owned = a.owned[:len(a.owned)-1]
	}
	return context.Background()
}

func (a *actor) acquire(id string, settings []string) ([]any, error) {
	ctx, cancel := context.WithCancel(a.context())
	defer cancel()
	var names []string
	var options []dlock.Option
	owned := false
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		owned = owned || key == "scoped" || key == "reentrant"
		switch key {
		case "name":
			names = append(names, value)
		case "cancel_after":
			defer time.AfterFunc(time.Duration(number(value))*time.Microsecond, cancel).Stop()
		case "scoped":
		default:
			options = append(options, option(key, value))
		}
	}
	granted, err := a.client.Load().LockAll(ctx, names, options...)
	if err != nil {
		return nil, err
	}
	h := &hold{Hold: granted}
	a.holds.Store(id, h)
	if owned {
		a.owned = append(a.owned, h)
	}
	var tokens []any
	for _, token := range h.Tokens() {
		tokens = append(tokens, token)
	}
	return tokens, nil
}

func option(key, value string) dlock.Option {
	switch key {
	case "wait":
		return dlock.WithWait(milliseconds(value))
	case "shared":
		return dlock.WithShared()
	case "fair":
		return dlock.WithFair()
	case "reentrant":
		return dlock.WithReentrant()
	case "permits":
		return dlock.WithPermits(int(number(value)))
	case "min_hold":
		return dlock.WithMinHold(milliseconds(value))
	case "max_hold":
		return dlock.WithMaxHold(milliseconds(value))
	case "note":
		return dlock.WithNote(value)
	case "backend":
		return dlock.WithBackend(value)
	}
	panic("no option " + key)
}

func milliseconds(word string) time.Duration {
	return time.Duration(min(number(word), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}

func (h *hold) do(verb string, args []string) ([]any, error) {
	switch verb {
	case "release":
		h.released.Store(true)
		if len(args) > 1 {
			return nil, h.UnlockUnconfirmed()
		}
		return nil, h.Unlock()
	case "valid":
		return flag(h.Valid()), nil
	case "wait_lost":
		ctx, cancel := context.WithTimeout(h.Context(), milliseconds(args[1]))
		defer cancel()
		<-ctx.Done()
		return flag(h.lost()), nil
	}
	context.AfterFunc(h.Context(), func() {
		if h.lost() {
			say("*", "lost", args[0])
			time.Sleep(milliseconds(args[1]))
		}
	})
	return nil, nil
}

func (h *hold) lost() bool { return errors.Is(context.Cause(h.Context()), dlock.ErrLost) }

// watch reads the first state at once, since a watch begins only when it is read.
func (r *runner) watch(id, name string) error {
	next, _ := iter.Pull2(r.client.Load().Watch(context.Background(), name))
	state, err, _ := next()
	first := true
	r.watches.Store(id, watch(func() (dlock.LockInfo, error) {
		if !first && err == nil {
			state, err, _ = next()
		}
		first = false
		return state, err
	}))
	return err
}

func describe(info dlock.LockInfo, err error) ([]any, error) {
	words := []any{info.HolderCount, info.WaiterCount}
	for _, holder := range info.Holders {
		words = append(words, holder.Token, holder.PID, holder.Note)
	}
	return words, err
}

func list(client *dlock.Client, prefix string) (names []any, err error) {
	for info, err := range client.List(context.Background(), prefix) {
		if err != nil {
			return nil, err
		}
		names = append(names, info.Name)
	}
	return names, nil
}

func count(client *dlock.Client, name, file string, times int64) (err error) {
	for ; times > 0 && err == nil; times-- {
		err = client.Do(context.Background(), name, func(_ context.Context, token uint64) error {
			text, err := os.ReadFile(file)
			if err != nil {
				return err
			}
			var total, last uint64
			if _, err := fmt.Sscan(string(text), &total, &last); err != nil || token <= last {
				return fmt.Errorf("token %d met %q", token, text)
			}
			return os.WriteFile(file, fmt.Appendf(nil, "%d %d", total+1, token), 0o644)
		})
	}
	return err
}
