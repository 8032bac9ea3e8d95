// The Go worker: a goroutine a caller. See ../../README.md.
package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const spinBelow = time.Millisecond

type command map[string]string

func (c command) number(key string) int { return must(strconv.Atoi(c[key])) }

type run struct {
	kind, prefix                                    string
	names, skew, width, writeEvery, permits, cycles int
	hold, retry                                     time.Duration
	keep, unconfirmed                               bool
	end                                             int64
	overlaps                                        atomic.Int64
}

type lockKey struct {
	first  int
	shared bool
}

type caller struct {
	*run
	number  int
	client  client
	random  *rand.Rand
	locks   map[lockKey]lock
	samples []int64
}

var (
	input  = bufio.NewReader(os.Stdin)
	board  []atomic.Int64
	origin = monotonicOrigin()
)

func monotonicOrigin() time.Time {
	var reading unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_MONOTONIC, &reading))
	return time.Now().Add(-time.Duration(reading.Nano()))
}

func now() int64 { return int64(time.Since(origin)) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func readCommand() (string, command) {
	words, given := strings.Fields(must(input.ReadString('\n'))), command{}
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		given[key] = value
	}
	return words[0], given
}

func main() {
	file := must(os.OpenFile(os.Args[2], os.O_RDWR, 0))
	size := int(must(file.Stat()).Size())
	mapped := must(unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	board = unsafe.Slice((*atomic.Int64)(unsafe.Pointer(&mapped[0])), size/8)

	var clients []client
	for {
		verb, given := readCommand()
		if verb == "run" {
			runCallers(clients, given)
			continue
		}
		for _, old := range clients {
			old.close()
		}
		clients = nil
		for target := range strings.SplitSeq(given["targets"], ";") {
			clients = append(clients, libraries[os.Args[1]](target, given))
		}
		fmt.Println("ready")
	}
}

func runCallers(clients []client, given command) {
	r := &run{
		kind: given["kind"], prefix: given["prefix"], names: given.number("names"),
		skew: given.number("skew"), width: given.number("width"), cycles: given.number("cycles"),
		writeEvery: given.number("write_every"), permits: given.number("permits"),
		hold:  time.Duration(given.number("hold_us")) * time.Microsecond,
		retry: time.Duration(given.number("retry_ms")) * time.Millisecond,
		keep:  given["keep"] == "1", unconfirmed: given["unconfirmed"] == "1",
	}
	start, callers := make(chan struct{}), make([]caller, given.number("callers"))
	var running sync.WaitGroup
	for i := range callers {
		number := given.number("first") + i
		callers[i] = caller{
			run: r, number: number, client: clients[i%len(clients)],
			random: rand.New(rand.NewPCG(uint64(number), 1)), locks: map[lockKey]lock{},
		}
		running.Go(func() {
			<-start
			for cycle := 1; cycle <= max(r.cycles, 1) || now() < r.end; cycle++ {
				callers[i].turn(cycle)
			}
		})
	}
	fmt.Println("armed")
	_, signal := readCommand()
	r.end = int64(signal.number("end"))
	close(start)
	running.Wait()

	var out []byte
	for _, c := range callers {
		out = must(binary.Append(out, binary.NativeEndian, c.samples))
	}
	check(os.WriteFile(given["out"], out, 0o600))
	fmt.Println("done", r.overlaps.Load())
}

// choose returns a cycle's lock and its slots on the board.
func (c *caller) choose(cycle int, shared bool) (lock, []atomic.Int64) {
	if c.names == 0 {
		name := c.prefix + strconv.Itoa(c.number) + "-" + strconv.Itoa(cycle)
		return c.client.lock([]string{name}, shared, c.run), board[c.number : c.number+1]
	}
	key := lockKey{int(float64(c.names) * math.Pow(c.random.Float64(), float64(c.skew))), shared}
	if c.locks[key] == nil {
		var names []string
		for i := range c.width {
			names = append(names, c.prefix+strconv.Itoa(key.first+i))
		}
		c.locks[key] = c.client.lock(names, shared, c.run)
	}
	return c.locks[key], board[key.first : key.first+c.width]
}

func (c *caller) turn(cycle int) {
	shared := c.kind == "read-write" && (cycle+c.number)%c.writeEvery != 0
	lock, slots := c.choose(cycle, shared)
	mine := int64(c.number + 1)
	if shared {
		mine = 0
	}
	asked := now()
	check(lock.Lock())
	granted := now()
	c.mark(slots, 0, mine)
	if c.hold >= spinBelow {
		time.Sleep(c.hold)
	}
	for now() < granted+int64(c.hold) {
	}
	c.mark(slots, mine, 0)
	leaving := now()
	if !c.keep {
		check(lock.Unlock())
	}
	c.samples = append(c.samples, int64(c.number), asked, granted, leaving, now())
}

func (c *caller) mark(slots []atomic.Int64, expected, next int64) {
	if c.keep || c.kind == "semaphore" {
		return
	}
	for i := range slots {
		if slots[i].Swap(next) != expected {
			c.overlaps.Add(1)
		}
	}
}
