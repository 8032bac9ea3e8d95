// The Go lock libraries, behind one interface.

package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"dlock.example/dlock"
	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/go-zookeeper/zk"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"
)

type lock interface {
	Lock() error
	Unlock() error
}

type client struct {
	lock  func(names []string, shared bool, r *run) lock
	close func()
}

var libraries = map[string]func(target string, setup command) client{
	"dlock": openDlock, "redsync": openRedsync, "rueidislock": openRueidis,
	"go-zookeeper": openZooKeeper, "nothing": openNothing,
}

// inOrder is several names, for a library that takes one at a time.
type inOrder []lock

func oneByOne(single func(name string, r *run) lock) func([]string, bool, *run) lock {
	return func(names []string, _ bool, r *run) lock {
		if len(names) == 1 {
			return single(names[0], r)
		}
		var locks inOrder
		for _, name := range names {
			locks = append(locks, single(name, r))
		}
		return locks
	}
}

func (locks inOrder) Lock() error {
	for _, l := range locks {
		check(l.Lock())
	}
	return nil
}

func (locks inOrder) Unlock() error {
	for _, l := range slices.Backward(locks) {
		check(l.Unlock())
	}
	return nil
}

// openNothing is the control: it excludes nobody.
func openNothing(string, command) client {
	return client{func([]string, bool, *run) lock { return inOrder{} }, func() {}}
}

type dlockLock struct {
	client      *dlock.Client
	names       []string
	options     []dlock.Option
	unconfirmed bool
	hold        *dlock.Hold
}

func openDlock(url string, _ command) client {
	c := must(dlock.New(url))
	check(c.WaitReady(context.Background()))
	return client{func(names []string, shared bool, r *run) lock {
		l := &dlockLock{client: c, names: names, unconfirmed: r.unconfirmed}
		switch {
		case shared:
			l.options = append(l.options, dlock.WithShared())
		case r.kind == "fair":
			l.options = append(l.options, dlock.WithFair())
		case r.kind == "semaphore":
			l.options = append(l.options, dlock.WithPermits(r.permits))
		}
		return l
	}, func() { c.Close() }}
}

func (l *dlockLock) Lock() (err error) {
	l.hold, err = l.client.LockAll(context.Background(), l.names, l.options...)
	return err
}

func (l *dlockLock) Unlock() error {
	if l.unconfirmed {
		return l.hold.UnlockUnconfirmed()
	}
	return l.hold.Unlock()
}

func tlsConfig(setup command) *tls.Config {
	if setup["topology"] != "tls" {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(setup["ca"])))
	return &tls.Config{RootCAs: roots, ServerName: "localhost"}
}

type redsyncLock struct{ *redsync.Mutex }

func openRedsync(target string, setup command) client {
	groups := [][]string{strings.Split(target, ",")}
	if setup["topology"] == "redlock" {
		groups = slices.Collect(slices.Chunk(groups[0], 1))
	}
	var servers []redis.UniversalClient
	var pools []redsyncredis.Pool
	for _, addresses := range groups {
		server := redis.NewUniversalClient(&redis.UniversalOptions{
			Addrs: addresses, PoolSize: 2 * setup.number("pool"), TLSConfig: tlsConfig(setup),
		})
		servers, pools = append(servers, server), append(pools, goredis.NewPool(server))
	}
	locker := redsync.New(pools...)
	return client{oneByOne(func(name string, r *run) lock {
		options := []redsync.Option{redsync.WithTries(math.MaxInt32)}
		if r.retry > 0 {
			options = append(options, redsync.WithRetryDelay(r.retry))
		}
		return redsyncLock{locker.NewMutex(name, options...)}
	}), func() {
		for _, server := range servers {
			server.Close()
		}
	}}
}

func (l redsyncLock) Unlock() error {
	// On Redlock it also reports the minority that it never had.
	if released, err := l.Mutex.Unlock(); !released {
		return err
	}
	return nil
}

type rueidisLock struct {
	locker  rueidislock.Locker
	name    string
	release context.CancelFunc
}

// With one key a lock and no tracking of its own writes, as its manual advises for one Redis 7.
func openRueidis(target string, setup command) client {
	locker := must(rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: rueidis.ClientOption{
			InitAddress: strings.Split(target, ","), TLSConfig: tlsConfig(setup),
		},
		KeyMajority: 1, NoLoopTracking: true,
		// After an answer slower than this, 20 ms by default, it can wait for ever.
		TryNextAfter: 4 * time.Second,
	}))
	return client{oneByOne(func(name string, _ *run) lock {
		return &rueidisLock{locker: locker, name: name}
	}), locker.Close}
}

func (l *rueidisLock) Lock() (err error) {
	_, l.release, err = l.locker.WithContext(context.Background(), l.name)
	return err
}

func (l *rueidisLock) Unlock() error {
	l.release()
	return nil
}

func openZooKeeper(target string, _ command) client {
	conn, _, err := zk.Connect(strings.Split(target, ","), 10*time.Second, zk.WithLogInfo(false))
	check(err)
	everyone := zk.WorldACL(zk.PermAll)
	return client{oneByOne(func(name string, _ *run) lock {
		// At the root, since it makes a new lock's ancestors one round trip at a time.
		return zk.NewLock(conn, "/"+name, everyone)
	}), conn.Close}
}
