// Re-entry, and the refusal to wait for oneself. A context stands for the holder, and neither case
// reaches the agent.

package dlock

import "context"

type holderKey struct{}

// Detach returns a context that is ctx, but stands for no holder. Give it to a goroutine that is
// to wait for a lock like anyone else, though its context derives from [Hold.Context].
func Detach(ctx context.Context) context.Context {
	return context.WithValue(ctx, holderKey{}, nil)
}

// holderOf returns the innermost unreleased hold that ctx stands for.
func holderOf(ctx context.Context) *Hold {
	holder, _ := ctx.Value(holderKey{}).(*Hold)
	for holder != nil && holder.released.Load() {
		holder = holder.outer
	}
	return holder
}

// reenter returns nil and nil if the request is for the agent.
func (c *Client) reenter(holder *Hold, asked *entry) (*Hold, error) {
	asked.first.outer = holder
	c.mu.Lock()
	defer c.flushAndUnlock()
	if c.closed {
		return nil, errClosed
	}
	var clash []byte
	for ; holder != nil; holder = holder.outer {
		have := holder.entry
		if have.client != c || have.acquire.Backend != asked.acquire.Backend {
			continue
		}
		tokens, common := have.tokensOf(asked.acquire.Names)
		if common == nil {
			continue
		}
		have.check()
		switch {
		case holder.released.Load():
		case len(tokens) == len(asked.acquire.Names) && have.admits(asked):
			if have.cause != nil {
				return nil, have.cause
			}
			hold := &Hold{entry: have, tokens: tokens, parent: asked.first.parent, outer: asked.first.outer}
			have.holds = append(have.holds, hold)
			return hold, nil
		case have.acquire.Permits == 0 || asked.acquire.Permits == 0 || asked.reentrant:
			clash = common
		}
	}
	if clash == nil || asked.wait == 0 {
		return nil, nil
	}
	return nil, newError(ErrInvalid, "this context already holds lock %q, so the call would wait for "+
		"itself: give both calls WithReentrant, and ask for no more than the first holds; "+
		"or use dlock.Detach if the caller is not the holder", clash)
}

func (e *entry) admits(inner *entry) bool {
	if !e.reentrant || !inner.reentrant {
		return false
	}
	return !e.shared() || inner.shared() && inner.acquire.Permits == e.acquire.Permits
}

func (e *entry) shared() bool { return e.acquire.Shared || e.acquire.Permits > 0 }

// tokensOf returns the tokens of those names that e has, and one such name.
func (e *entry) tokensOf(names [][]byte) (tokens []uint64, common []byte) {
	for _, name := range names {
		if place, found := e.placeOf(name); found {
			tokens, common = append(tokens, e.tokens[place]), name
		}
	}
	return tokens, common
}

func (e *entry) placeOf(name []byte) (int, bool) {
	if len(e.acquire.Names) == 1 {
		return 0, string(name) == string(e.acquire.Names[0])
	}
	if e.places == nil {
		e.places = make(map[string]int, len(e.acquire.Names))
		for place, own := range e.acquire.Names {
			e.places[string(own)] = place
		}
	}
	place, found := e.places[string(name)]
	return place, found
}
