// Package dlock takes distributed locks on Redis or ZooKeeper, through this host's dlock agent.
//
//	client, err := dlock.New("")
//	...
//	hold, err := client.Lock(ctx, "orders/42")
//	...
//	defer hold.Unlock()
//	work(hold.Context(), hold.Token())
//
// The context given to [Client.Lock] bounds the wait. [Hold.Context] ends when the lock is lost or
// released. Errors match a [Code], such as [ErrBusy], with [errors.Is].
//
// # Who the holder is
//
// Goroutines have no identity, so a call is the holder's own if its context derives from
// [Hold.Context]. Such a call for the same name re-enters the hold if both calls have
// [WithReentrant], and otherwise fails with [ErrInvalid] rather than wait for itself. See [Detach].
//
// Everything here is safe for concurrent use.
package dlock
