// An agent that a test plays by hand, for the races that a real one shows only by chance.

package dlock_test

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"dlock.example/dlock"
	"dlock.example/dlock/internal/wire"
	"google.golang.org/protobuf/proto"
)

const margin = 300 * time.Millisecond

type stage struct {
	*testing.T
	path     string
	listener *net.UnixListener
	client   *dlock.Client
}

func newStage(t *testing.T) *stage {
	folder := must(os.MkdirTemp("", "dlock"))
	t.Cleanup(func() { os.RemoveAll(folder) })
	s := &stage{T: t, path: filepath.Join(folder, "agent.sock")}
	s.client = connect(t, "unix://"+s.path)
	s.listen()
	return s
}

func (s *stage) listen() {
	listener := must(net.ListenUnix("unix", &net.UnixAddr{Name: s.path}))
	s.listener = listener
	s.Cleanup(func() { listener.Close() })
}

type scripted struct {
	*stage
	net.Conn
	unread []byte
}

func (s *stage) accept() *scripted {
	s.Helper()
	is(s.T, s.listener.SetDeadline(time.Now().Add(patience)), nil)
	a := &scripted{stage: s, Conn: must(s.listener.Accept())}
	s.Cleanup(func() { a.Close() })
	is(s.T, a.SetDeadline(time.Now().Add(patience)), nil)
	greeting := make([]byte, len(wire.Greeting))
	must(io.ReadFull(a, greeting))
	equal(s.T, string(greeting), wire.Greeting)
	equal(s.T, int(a.next().GetHello().GetPid()), os.Getpid())
	must(a.Write(greeting))
	return a
}

func (a *scripted) next() *wire.Request {
	request := &wire.Request{}
	for {
		message, size, err := wire.ParseFrame(a.unread)
		if must(size, err) > 0 {
			must(request, proto.Unmarshal(message, request))
			a.unread = a.unread[size:]
			return request
		}
		chunk := make([]byte, 1<<16)
		a.unread = append(a.unread, chunk[:must(a.Read(chunk))]...)
	}
}

func (a *scripted) say(reply *wire.Reply) {
	message := must(proto.Marshal(reply))
	must(a.Write(append(wire.AppendHeader(nil, len(message)), message...)))
}

func granting(request *wire.Request, valid time.Duration) *wire.Reply {
	return &wire.Reply{Id: request.Id, Body: &wire.Reply_Granted{Granted: &wire.Granted{
		Tokens: []uint64{request.Id << 8}, Lease: 1, Ticket: []byte("secret"),
		ValidUntilUs: request.ClockUs + uint64(valid.Microseconds()), MarginUs: uint64(margin.Microseconds()),
	}}}
}

func failing(id uint64, code wire.Code) *wire.Reply {
	return &wire.Reply{Id: id, Body: &wire.Reply_Failed{Failed: &wire.Failed{Code: code, Message: "no"}}}
}

// holding connects the client and grants it one lock.
func (s *stage) holding(valid time.Duration) (*scripted, *dlock.Hold, *wire.Request) {
	var hold *dlock.Hold
	locked := inBackground(func() (err error) {
		hold, err = s.client.Lock(background, "a")
		return err
	})
	agent := s.accept()
	request := agent.next()
	agent.say(granting(request, valid))
	is(s.T, receive(s.T, locked), nil)
	return agent, hold, request
}

func (a *scripted) awaitHangUp() {
	a.Helper()
	if _, err := io.Copy(io.Discard, a); errors.Is(err, os.ErrDeadlineExceeded) {
		a.Fatal("the client kept its socket open")
	}
}
