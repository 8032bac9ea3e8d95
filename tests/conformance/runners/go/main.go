// The conformance runner for the Go binding. tests/conformance/README.md gives its protocol.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"

	"dlock.example/dlock"
)

func main() {
	r := &runner{}
	actors := map[string]*actor{}
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 8<<20)
	for lines.Scan() {
		words := strings.Split(lines.Text(), " ")
		for i, word := range words {
			words[i], _ = url.PathUnescape(word) // A lone % fails, which gives the empty word.
		}
		name := words[0]
		if actors[name] == nil {
			actors[name] = &actor{runner: r}
		}
		go actors[name].answer(name, words[1], words[2:])
	}
}

func (a *actor) answer(name, verb string, args []string) {
	a.turn.Lock()
	defer a.turn.Unlock()
	words, err := a.do(verb, args)
	var outcome *dlock.Error
	switch {
	case err == nil:
		say(append([]any{name, "ok"}, words...)...)
	case errors.As(err, &outcome):
		say(name, outcome.Code.Name(), outcome.Message)
	default:
		say(name, "ERROR", err)
	}
}

func say(values ...any) {
	words := make([]string, len(values))
	for i, value := range values {
		if words[i] = url.PathEscape(fmt.Sprint(value)); words[i] == "" {
			words[i] = "%"
		}
	}
	os.Stdout.WriteString(strings.Join(words, " ") + "\n")
}

func number(word string) int64 {
	value, err := strconv.ParseInt(word, 10, 64)
	if err != nil {
		panic(err)
	}
	return value
}

func flag(value bool) []any {
	if value {
		return []any{1}
	}
	return []any{0}
}
