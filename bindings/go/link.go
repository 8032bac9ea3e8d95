// One connection to the agent. Callers write their own requests, without blocking, so a call costs
// one hand-off: from the goroutine that reads its reply.

package dlock

import (
	"errors"
	"net"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"dlock.example/dlock/internal/wire"
)

const (
	readSize = 64 << 10
	// A buffer that has grown past this is not kept.
	keptBuffer = 1 << 20
	// New calls are refused while this much waits for an agent that does not read.
	maxUnsent = 64 << 20
)

type link struct {
	client *Client
	conn   *net.UnixConn
	raw    syscall.RawConn

	// Under client.mu.
	leases   map[uint64]*lease
	margin   time.Duration
	linger   time.Duration // How long the socket stays open once the link is dropped.
	unsent   []byte
	writing  bool // Some goroutine owns batch.
	yielding bool // Some caller will flush after the others have had their turn.

	batch     []byte
	written   int
	writeErr  error
	writeOnce func(fd uintptr) bool // Kept, since a closure for each write would be allocated.

	reading sync.Mutex // Taken before client.mu.
	unread  []byte
	greeted bool
	decoder wire.Decoder
}

func newLink(c *Client, conn *net.UnixConn) *link {
	l := &link{client: c, conn: conn, leases: map[uint64]*lease{}, unsent: []byte(wire.Greeting)}
	l.raw, _ = conn.SyscallConn() // Fails only for a nil connection.
	l.writeOnce = func(fd uintptr) bool {
		l.written, l.writeErr = writeSocket(fd, l.batch)
		return true
	}
	return l
}

// send queues a request. Its text was checked when the call began, so it can be encoded.
func (l *link) send(id uint64, now instant, body wire.Body) {
	var err error
	if l.unsent, err = wire.AppendRequest(l.unsent, id, uint64(now), body); err != nil {
		panic("dlock: cannot encode a request: " + err.Error())
	}
}

// gatherAndUnlock is flushAndUnlock for a user's call. Callers that were just woken are likely to
// send too, so it leaves the write to the last of them; one caller stays behind in case they don't.
func (c *Client) gatherAndUnlock() {
	if l := c.link; l != nil && !l.writing && len(l.unsent) > 0 && c.woken.Load() > 0 {
		if l.yielding {
			c.mu.Unlock()
			return
		}
		l.yielding = true
		c.mu.Unlock()
		runtime.Gosched()
		c.mu.Lock()
		l.yielding = false
	}
	c.flushAndUnlock()
}

// flushAndUnlock unlocks c.mu and writes what is queued. It never blocks.
func (c *Client) flushAndUnlock() {
	l := c.link
	if l == nil || l.writing || len(l.unsent) == 0 {
		c.mu.Unlock()
		return
	}
	l.writing = true
	l.takeBatch()
	c.mu.Unlock()

	l.written = 0 // writeOnce does not run on a link that has just been dropped.
	err := l.raw.Write(l.writeOnce)
	if err == nil && l.writeErr != syscall.EAGAIN && l.writeErr != syscall.EINTR {
		err = l.writeErr
	}
	rest := l.batch[max(l.written, 0):]

	c.mu.Lock()
	defer c.mu.Unlock()
	if l.stillWriting(err, len(rest)) {
		c.goroutines.Go(func() { l.writeAll(rest) })
	}
}

func (l *link) takeBatch() {
	if cap(l.batch) > keptBuffer {
		l.batch = nil
	}
	l.batch, l.unsent = l.unsent, l.batch[:0]
}

// writeAll takes over when one write was not enough.
func (l *link) writeAll(rest []byte) {
	c := l.client
	for {
		var err error
		if len(rest) > 0 {
			_, err = l.conn.Write(rest)
		}
		c.mu.Lock()
		if !l.stillWriting(err, 0) {
			c.mu.Unlock()
			return
		}
		l.takeBatch()
		rest = l.batch
		c.mu.Unlock()
	}
}

// stillWriting ends a write that left `rest` bytes of its batch, and says whether another is due.
func (l *link) stillWriting(err error, rest int) bool {
	switch {
	case l.client.link != l:
		return false
	case hungUp(err):
		// The agent's last replies are still to be read, so the reader ends the link.
		return false
	case err != nil:
		l.client.abandon("writing to it failed: " + err.Error())
		return false
	}
	l.writing = rest > 0 || len(l.unsent) > 0
	return l.writing
}

func hungUp(err error) bool {
	return errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) ||
		errors.Is(err, syscall.ENOTCONN)
}

// readUntilDropped is ended by the deadline that Client.drop sets.
func (l *link) readUntilDropped() {
	_ = l.raw.Read(func(fd uintptr) bool {
		for l.readOnce(fd) > 0 {
		}
		return false
	})
}

// catchUp handles the replies that have already arrived. It lets go of c.mu meanwhile.
func (c *Client) catchUp() {
	l := c.link
	if l == nil {
		return
	}
	c.mu.Unlock()
	defer c.mu.Lock()
	_ = l.raw.Control(func(fd uintptr) { // Fails only once the link is dropped.
		for l.readOnce(fd) == readSize {
		}
	})
}

// readOnce returns how many bytes it handled. It never blocks.
func (l *link) readOnce(fd uintptr) int {
	l.reading.Lock()
	defer l.reading.Unlock()
	had := len(l.unread)
	l.unread = slices.Grow(l.unread, readSize)
	count, err := readSocket(fd, l.unread[had:had+readSize])
	for err == syscall.EINTR {
		count, err = readSocket(fd, l.unread[had:had+readSize])
	}
	if err == syscall.EAGAIN {
		return 0
	}

	c := l.client
	c.mu.Lock()
	defer c.flushAndUnlock()
	switch {
	case c.link != l:
	case count > 0:
		l.unread = l.unread[:had+count]
		if err := l.handleUnread(); err != nil {
			c.abandon("it sent " + err.Error())
		}
		return count
	case err == nil || hungUp(err):
		c.drop("it closed the connection")
	default:
		c.abandon("reading from it failed: " + err.Error())
	}
	return 0
}

func (l *link) handleUnread() error {
	c, in := l.client, l.unread
	if !l.greeted {
		if len(in) < len(wire.Greeting) {
			return nil
		}
		if string(in[:len(wire.Greeting)]) != wire.Greeting {
			return errors.New("a greeting that is not a dlock agent's")
		}
		l.greeted, c.reached, in = true, true, in[len(wire.Greeting):]
	}
	// Read after the bytes, which a claim relies on.
	now := clock()
	for c.link == l {
		message, size, err := wire.ParseFrame(in)
		if err != nil {
			return err
		}
		if size == 0 {
			break
		}
		reply, err := l.decoder.Decode(message)
		if err != nil {
			return err
		}
		in = in[size:]
		c.handle(reply, now)
	}
	if len(in) < len(l.unread) {
		if cap(l.unread) > keptBuffer {
			l.unread = nil
		}
		l.unread = append(l.unread[:0], in...)
	}
	return nil
}
