// Reads a fault run's history from stdin, and writes a JSON list of the places where it breaks
// exclusion, fencing or notice.
package main

import (
	"cmp"
	"encoding/json"
	"log"
	"math"
	"os"
	"slices"

	"github.com/anishathalye/porcupine"
)

type violation struct {
	Promise string  `json:"promise"`
	Name    string  `json:"name"`
	Token   uint64  `json:"token"`
	At      float64 `json:"at"`
}

func main() {
	var history struct {
		Lease float64
		Holds []*hold
	}
	if err := json.NewDecoder(os.Stdin).Decode(&history); err != nil {
		log.Fatal(err)
	}
	slices.SortFunc(history.Holds, func(a, b *hold) int { return cmp.Compare(a.Asked, b.Asked) })
	byName := map[string][]*hold{}
	for _, h := range history.Holds {
		byName[h.Name] = append(byName[h.Name], h)
	}
	found := []violation{}
	for _, holds := range byName {
		found = append(found, checkName(holds, history.Lease/5)...)
	}
	slices.SortFunc(found, func(a, b violation) int { return cmp.Compare(a.At, b.At) })
	if err := json.NewEncoder(os.Stdout).Encode(found); err != nil {
		log.Fatal(err)
	}
}

// checkName cuts the history wherever the lock is idle, since Porcupine's memory grows with the
// square of a history's length. Only the highest token carries over.
func checkName(holds []*hold, margin float64) (found []violation) {
	var highest uint64
	for len(holds) > 0 {
		count, busyUntil, next := 0, math.Inf(1), highest
		for ; count < len(holds) && holds[count].Asked <= busyUntil; count++ {
			h := holds[count]
			if count == 0 {
				busyUntil = h.Granted
			}
			busyUntil = max(busyUntil, h.Granted, h.end(margin))
			next = max(next, h.Token)
		}
		found = append(found, checkStretch(holds[:count], highest, margin)...)
		holds, highest = holds[count:], next
	}
	return found
}

// checkStretch tries ever stricter rules, so that the first to fail names the broken promise.
func checkStretch(holds []*hold, highest uint64, margin float64) []violation {
	for _, r := range []rules{
		{promise: "P1 exclusion"},
		{promise: "P2 fencing", tokens: true},
		{promise: "P3 notice", tokens: true, margin: margin},
	} {
		model, operations := r.model(highest), r.operations(holds)
		if !porcupine.CheckOperations(model, operations) {
			h := culprit(model, operations)
			return []violation{{r.promise, h.Name, h.Token, h.Granted}}
		}
	}
	return nil
}

// culprit is the hold of the first operation that the longest legal order leaves out.
func culprit(model porcupine.Model, operations []porcupine.Operation) *hold {
	_, info := porcupine.CheckOperationsVerbose(model, operations, 0)
	var longest []porcupine.Operation
	for _, order := range info.PartialLinearizationsOperations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	placed := map[any]bool{}
	for _, operation := range longest {
		placed[operation.Input] = true
	}
	left := slices.DeleteFunc(operations, func(o porcupine.Operation) bool { return placed[o.Input] })
	first := slices.MinFunc(left, func(a, b porcupine.Operation) int {
		return cmp.Compare(a.Return, b.Return)
	})
	return first.Input.(step).hold
}
