package dlock_test

import (
	"cmp"
	"context"
	"errors"
	"log"
	"os"
	"path/filepath"
	"testing"
	"time"

	"dlock.example/dlock"
	"dlock.example/dlock/dlocktest"
)

const patience = 60 * time.Second

var background = context.Background()

// The examples find this agent through DLOCK_URL.
func TestMain(m *testing.M) {
	program, _ := filepath.Abs("../../build/bin/dlock")
	os.Setenv("DLOCK_PROGRAM", cmp.Or(os.Getenv("DLOCK_PROGRAM"), program))
	agent, err := dlocktest.New()
	if err != nil {
		log.Fatal(err)
	}
	defer agent.Close()
	os.Setenv("DLOCK_URL", agent.URL)
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func failure[T any](_ T, err error) error { return err }

// is checks that err matches every target; nil matches only nil.
func is(t *testing.T, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got %v, want %v", err, target)
		}
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("never true:", what)
		}
	}
}

func inBackground(call func() error) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- call() }()
	return outcome
}

func connect(t *testing.T, url string) *dlock.Client {
	client := must(dlock.New(url))
	t.Cleanup(func() { client.Close() })
	return client
}

func awaitWaiters(t *testing.T, client *dlock.Client, name string) {
	t.Helper()
	eventually(t, "a caller waits", func() bool {
		info := must(client.Inspect(background, name))
		return info.WaiterCount > 0 || len(info.Holders) > 0 && info.Holders[0].Queued > 0
	})
}
