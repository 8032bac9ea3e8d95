// What the agent reports about locks and back ends.

package dlock

import (
	"time"

	"dlock.example/dlock/internal/wire"
)

// LockInfo is the state of a lock at some recent moment.
type LockInfo struct {
	Name string
	// Holders has the first 1,000 and Waiters the first 100, in order of arrival.
	Holders, Waiters []Party
	// HolderCount and WaiterCount cover all.
	HolderCount, WaiterCount int
	// Grace is how much longer the back end's grace period runs.
	Grace time.Duration
}

// A Party holds or waits for a lock. Its text comes from other programs.
type Party struct {
	Host    string
	PID     int
	Command string
	Note    string
	// Token is 0 for a waiter, and for a holder that is not dlock.
	Token uint64
	// Age is the time since the grant; for a waiter, since it joined the queue.
	Age     time.Duration
	Shared  bool
	Permits int
	// Queued counts further callers that wait behind this one on its host.
	Queued int
	// Broken is set once [Client.Break] has marked it.
	Broken bool
	// Released means that the holder is gone, and only [WithMinHold] keeps the name taken.
	Released    bool
	MinHoldLeft time.Duration
}

// Severity is the weight of a [Finding].
type Severity int

// The severities, from least to most.
const (
	SeverityOK      = Severity(wire.Severity_SEVERITY_OK)
	SeverityWarning = Severity(wire.Severity_SEVERITY_WARNING)
	SeverityProblem = Severity(wire.Severity_SEVERITY_PROBLEM)
)

// A Finding is one result of [Client.Diagnose].
type Finding struct {
	Backend  string
	Severity Severity
	Text     string
	// Remedy says what to change, and may be empty.
	Remedy string
}

func onlyLock(listing *wire.Listing) LockInfo {
	var lock *wire.Lock
	if locks := listing.GetLocks(); len(locks) > 0 {
		lock = locks[0]
	}
	return lockInfo(lock, listing)
}

func lockInfo(lock *wire.Lock, listing *wire.Listing) LockInfo {
	return LockInfo{
		Name:        lock.GetName(),
		Holders:     parties(lock.GetHolders()),
		Waiters:     parties(lock.GetWaiters()),
		HolderCount: int(lock.GetHolderCount()),
		WaiterCount: int(lock.GetWaiterCount()),
		Grace:       duration(uint64(listing.GetGraceMs())),
	}
}

func parties(listed []*wire.Party) (all []Party) {
	for _, p := range listed {
		all = append(all, Party{
			Host: p.Host, PID: int(p.Pid), Command: p.Command, Note: p.Note, Token: p.Token,
			Age: duration(p.AgeMs), Shared: p.Shared, Permits: int(p.Permits), Queued: int(p.Queued),
			Broken: p.Broken, Released: p.Released, MinHoldLeft: duration(p.MinHoldLeftMs),
		})
	}
	return all
}

func findings(report *wire.Report) (all []Finding) {
	for _, f := range report.GetFindings() {
		all = append(all, Finding{f.Backend, Severity(f.Severity), f.Text, f.Remedy})
	}
	return all
}
