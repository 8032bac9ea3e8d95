// Package dlocktest runs a real agent for a test, on the in-memory back end, so that code which
// takes locks can be tested with no Redis or ZooKeeper.
//
// It runs the dlock program that $DLOCK_PROGRAM names, or else the one on the PATH.
package dlocktest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"dlock.example/dlock"
)

const patience = 30 * time.Second

// An Agent is a private agent.
type Agent struct {
	// URL is its address, for [dlock.New] or DLOCK_URL.
	URL string

	folder   string
	backends []string
	operator *dlock.Client
	process  *os.Process
	exited   context.Context
}

// Start runs an agent until the test ends. Each of backends is a value of the agent's --backend
// flag; none means "local://".
func Start(t testing.TB, backends ...string) *Agent {
	t.Helper()
	agent, err := New(backends...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(agent.Close)
	return agent
}

// New is [Start] for TestMain and examples. The caller closes the agent.
func New(backends ...string) (*Agent, error) {
	if len(backends) == 0 {
		backends = []string{"local://"}
	}
	// A test's own folder can be too long for a socket's path.
	folder, err := os.MkdirTemp("", "dlock")
	if err != nil {
		return nil, err
	}
	address := url.URL{Scheme: "unix", Path: filepath.Join(folder, "agent.sock")}
	a := &Agent{URL: address.String(), folder: folder, backends: backends}
	if a.operator, err = dlock.New(a.URL); err != nil {
		return nil, errors.Join(err, os.Remove(folder))
	}
	if err := a.Restart(); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

// Client returns a new client of the agent, which is closed when the test ends.
func (a *Agent) Client(t testing.TB) *dlock.Client {
	t.Helper()
	client, err := dlock.New(a.URL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}

// Lose makes every hold of the name lost, and fails the test if there is none. The notice takes a
// moment to arrive: wait for the end of [dlock.Hold.Context].
func (a *Agent) Lose(t testing.TB, name string, backend ...dlock.Backend) {
	t.Helper()
	count, err := a.operator.Break(context.Background(), name, 0, "dlocktest", backend...)
	if err != nil {
		t.Fatal(err)
	}
	if count == 0 {
		t.Fatalf("dlocktest: nobody holds lock %q", name)
	}
}

// Kill ends the agent as a crash would. Holds run out within a lease.
func (a *Agent) Kill() {
	if a.process != nil {
		_ = a.process.Kill() // It may have ended already.
		<-a.exited.Done()
	}
}

// Restart kills the agent if it runs, and returns once a new one can grant locks.
func (a *Agent) Restart() error {
	a.Kill()
	if err := a.spawn(); err != nil {
		return fmt.Errorf("dlocktest: install dlock, or set DLOCK_PROGRAM to its path: %w", err)
	}
	ctx, cancel := context.WithTimeout(a.exited, patience)
	defer cancel()
	return a.operator.WaitReady(ctx)
}

func (a *Agent) spawn() error {
	command := exec.Command(cmp.Or(os.Getenv("DLOCK_PROGRAM"), "dlock"),
		"agent", "--socket", filepath.Join(a.folder, "agent.sock"))
	for _, backend := range a.backends {
		command.Args = append(command.Args, "--backend", backend)
	}
	// The machine's settings are for its real agent.
	command.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "DLOCK_") || strings.HasPrefix(setting, "NOTIFY_SOCKET=")
	})
	var log bytes.Buffer
	command.Stderr = &log
	command.SysProcAttr = dieWithParent()

	exited, exit := context.WithCancelCause(context.Background())
	started := make(chan error)
	go func() {
		// The parent that counts is the thread, so it must last as long as the agent.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := command.Start()
		started <- err
		if err == nil {
			err = command.Wait()
		}
		exit(fmt.Errorf("the agent ended (%v): %s", err, &log))
	}()
	err := <-started
	a.process, a.exited = command.Process, exited
	return err
}

// Close ends the agent and removes its socket.
func (a *Agent) Close() {
	a.operator.Close()
	a.Kill()
	os.RemoveAll(a.folder)
}
