// The client, and the life of its connection. The agent frees a client's locks when the client's
// end closes, so a socket that may carry a valid hold is never closed.

package dlock

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"dlock.example/dlock/internal/wire"
)

const (
	firstRetry   = 5 * time.Millisecond
	longestRetry = 200 * time.Millisecond
)

// A Client is one connection to an agent, for any number of goroutines. It connects at its first
// call, and again whenever it must, keeping its holds.
//
// Only [Client.Close] ends a client. Its goroutines keep it from the garbage collector, so a client
// or hold that the program forgets keeps its locks until the process ends.
type Client struct {
	path       string
	closing    chan struct{}
	wanted     chan struct{} // A call has begun with no link.
	goroutines sync.WaitGroup
	woken      atomic.Int32 // Callers that have their answer and have not yet run.

	mu      sync.Mutex
	calls   map[uint64]call
	lastID  uint64
	alarms  alarms
	link    *link
	trouble string // Why there is no link.
	reached bool   // An agent has answered, at some time.
	closed  bool
}

// New returns a client of the agent at url, such as "unix:///run/dlock/agent.sock". An empty url
// means $DLOCK_URL, or else [DefaultURL]. The agent need not be running yet.
func New(url string) (*Client, error) {
	path, err := socketPath(url)
	if err != nil {
		return nil, err
	}
	return &Client{
		path:    path,
		closing: make(chan struct{}),
		wanted:  make(chan struct{}, 1),
		calls:   map[uint64]call{},
		trouble: "there is no connection yet",
	}, nil
}

// Close ends every hold, and every call with [ErrClosed]. The agent then frees the locks. When
// Close returns, none of the client's goroutines is left. It always returns nil.
func (c *Client) Close() error {
	c.mu.Lock()
	if !c.closed {
		c.closed = true
		for _, call := range c.calls {
			call.close()
		}
		if c.link != nil {
			c.drop("the client is closed")
		}
		close(c.closing)
	}
	c.mu.Unlock()
	c.goroutines.Wait()
	return nil
}

func (c *Client) start() {
	c.alarms = alarms{timer: time.NewTimer(longestSleep), wakeAt: never}
	c.goroutines.Add(2)
	go c.keepTime()
	go c.keepConnected()
}

// keepConnected is the goroutine that connects and reads.
func (c *Client) keepConnected() {
	defer c.goroutines.Done()
	var pause time.Duration
	for c.sleep(pause/2 + rand.N(pause/2+1)) {
		c.mu.Lock()
		idle := len(c.calls) == 0
		c.mu.Unlock()
		if idle {
			select {
			case <-c.wanted:
			case <-c.closing:
			}
			pause = 0
			continue
		}
		began := time.Now()
		c.connectAndRead()
		pause = min(max(2*pause, firstRetry), longestRetry)
		// Only a connection that lasted is made again at once, or a failing agent would be flooded.
		if time.Since(began) > longestRetry {
			pause = 0
		}
	}
}

// sleep returns false if the client is closed.
func (c *Client) sleep(d time.Duration) bool {
	select {
	case <-c.closing:
		return false
	case <-time.After(d):
		return true
	}
}

func (c *Client) connectAndRead() {
	// Connecting to a Unix socket never waits: a full backlog is an error.
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: c.path})
	if err != nil {
		c.connectFailed(err)
		return
	}
	l := newLink(c, conn)
	if c.attach(l) {
		l.readUntilDropped()
	}
	c.mu.Lock()
	if c.link == l {
		c.abandon("its socket cannot be polled")
	}
	linger := l.linger
	c.mu.Unlock()
	if linger == 0 {
		conn.Close()
		return
	}
	c.goroutines.Go(func() {
		c.sleep(linger)
		conn.Close()
	})
}

func (c *Client) connectFailed(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if system, ok := errors.AsType[*os.SyscallError](err); ok {
		err = system.Err
	}
	c.trouble = err.Error()
	if errors.Is(err, fs.ErrPermission) {
		c.refuse(newError(ErrDenied, "no permission to open the agent's socket %q: join its group, "+
			"or start the agent with another --socket-group or --socket-mode", c.path))
	}
}

// attach greets the agent, claims the holds, and then repeats the other calls in their order.
func (c *Client) attach(l *link) bool {
	host, _ := os.Hostname() // It only labels the holds.
	hello := &wire.Hello{
		MinVersion: wire.Version, MaxVersion: wire.Version, Host: []byte(host), Pid: uint32(os.Getpid()),
	}
	if len(os.Args) > 0 {
		hello.Command = []byte(filepath.Base(os.Args[0])) // Arguments may hold secrets.
	}

	c.mu.Lock()
	defer c.flushAndUnlock()
	if c.closed {
		return false
	}
	c.link = l
	now := clock()
	l.send(0, now, hello)
	var others []call
	for _, id := range slices.Sorted(maps.Keys(c.calls)) {
		if e, ok := c.calls[id].(*entry); ok && e.state != waiting {
			e.send(now)
		} else {
			others = append(others, c.calls[id])
		}
	}
	for _, call := range others {
		call.send(now)
	}
	return true
}

func (c *Client) handle(reply *wire.Reply, now instant) {
	if reply.Id != 0 {
		if call := c.calls[reply.Id]; call != nil {
			call.receive(reply, now)
		}
		return
	}
	switch body := reply.Body.(type) {
	case *wire.Reply_Deadline:
		if lease := c.link.leases[body.Deadline.GetLease()]; lease != nil {
			lease.extend(instant(body.Deadline.GetValidUntilUs()))
		}
		c.link.send(0, now, pingBody)
	case *wire.Reply_Failed:
		// The agent may not have hung up yet, and must not think that the holders have gone.
		for _, lease := range c.link.leases {
			c.link.linger = max(c.link.linger, now.until(lease.until)+c.link.margin)
		}
		err := agentError(body.Failed)
		c.refuse(err)
		c.drop("it refused the connection: " + err.Message)
	}
}

func (c *Client) refuse(err *Error) {
	for _, call := range c.calls {
		call.abort(err)
	}
}

// drop stops using the link. keepConnected closes its socket.
func (c *Client) drop(why string) {
	l := c.link
	c.link, c.trouble = nil, why
	_ = l.conn.SetDeadline(time.Unix(1, 0))
	now := clock()
	for _, call := range c.calls {
		call.disconnected(now)
	}
	for _, lease := range l.leases {
		c.alarms.clear(&lease.alarm)
	}
	// Lost holds may keep the link itself for long.
	l.leases, l.unsent = nil, nil
}

// abandon drops a link whose agent may be alive, so the holders are told before the socket closes.
func (c *Client) abandon(why string) {
	l := c.link
	l.linger = l.margin
	cause := newError(ErrLost, "the agent at %q cannot be trusted, since %s", c.path, why)
	for _, call := range c.calls {
		if e, ok := call.(*entry); ok && e.live() {
			l.linger = max(l.linger, e.margin)
			e.lose(cause, clock())
		}
	}
	c.drop(why)
}

func (c *Client) unavailable() *Error {
	if c.link != nil {
		return newError(ErrUnavailable,
			"the agent at %q did not answer in time: see whether it or its server is stopped or overloaded",
			c.path)
	}
	return newError(ErrUnavailable, "cannot reach the agent at %q (%s): start it with "+
		"`dlock agent --backend URL`, or set DLOCK_URL to its address", c.path, c.trouble)
}
