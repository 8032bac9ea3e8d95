// One lock as a sequential object.

package main

import "github.com/anishathalye/porcupine"

// hold is history.py's Hold. Seen is 0 if the holder never saw it valid.
type hold struct {
	Name    string
	Shared  bool
	Permits int
	Token   uint64
	Asked   float64
	Granted float64
	Seen    float64
	LetGo   float64 `json:"let_go"`
}

// end is a time until which no conflicting grant is allowed. A hold that was valid at Seen is lost
// later if at all, so it has a margin left unless its holder lets go or dies.
func (h *hold) end(margin float64) float64 {
	return max(h.Seen, min(h.Seen+margin, h.LetGo))
}

type step struct {
	*hold
	ends bool
}

type lock struct {
	holders   int
	exclusive bool
	highest   uint64
}

type rules struct {
	promise string
	tokens  bool
	margin  float64
}

func (r rules) operations(holds []*hold) (operations []porcupine.Operation) {
	add := func(s step, from, to float64) {
		operations = append(operations,
			porcupine.Operation{Input: s, Call: int64(from * 1e9), Return: int64(to * 1e9)})
	}
	for _, h := range holds {
		add(step{hold: h}, h.Asked, h.Granted)
		if h.Seen > 0 {
			add(step{hold: h, ends: true}, h.end(r.margin), h.end(r.margin))
		}
	}
	return operations
}

func (r rules) model(highest uint64) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return lock{highest: highest} },
		Step: func(state, input, _ any) (bool, any) { return r.apply(state.(lock), input.(step)) },
	}
}

func (r rules) apply(l lock, s step) (bool, lock) {
	if s.ends {
		return l.holders > 0, lock{holders: l.holders - 1, highest: l.highest}
	}
	if r.tokens && (s.Token == 0 || !s.Shared && s.Token <= l.highest) {
		return false, l
	}
	l.highest = max(l.highest, s.Token)
	if s.Seen == 0 {
		return true, l // It may have been lost before it arrived, so only its token counts.
	}
	room := l.holders == 0 || s.Shared && !l.exclusive && (s.Permits == 0 || l.holders < s.Permits)
	return room, lock{l.holders + 1, !s.Shared, l.highest}
}
