// All of a client's time limits share one heap and one timer, so a call costs no timer of its own.

package dlock

import (
	"container/heap"
	"time"
)

// Go's timers stand still during suspend, so the clock is read at least this often.
const longestSleep = 200 * time.Millisecond

type alarm struct {
	at    instant
	place int // In the heap, from 1; 0 when not set.
	owner interface{ due(now instant) }
}

type alarmHeap []*alarm

func (h alarmHeap) Len() int           { return len(h) }
func (h alarmHeap) Less(i, j int) bool { return h[i].at < h[j].at }

func (h alarmHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i+1, j+1
}

func (h *alarmHeap) Push(item any) {
	*h = append(*h, item.(*alarm))
	item.(*alarm).place = len(*h)
}

func (h *alarmHeap) Pop() any {
	last := len(*h) - 1
	popped := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	popped.place = 0
	return popped
}

type alarms struct {
	heap   alarmHeap
	timer  *time.Timer
	wakeAt instant
}

func (s *alarms) set(a *alarm, at, now instant) {
	if at == never {
		s.clear(a)
		return
	}
	a.at = at
	if a.place == 0 {
		heap.Push(&s.heap, a)
	} else {
		heap.Fix(&s.heap, a.place-1)
	}
	if at < s.wakeAt {
		s.arm(now)
	}
}

func (s *alarms) clear(a *alarm) {
	if a.place != 0 {
		heap.Remove(&s.heap, a.place-1)
	}
}

func (s *alarms) anyDue(now instant) bool { return len(s.heap) > 0 && s.heap[0].at <= now }

func (s *alarms) arm(now instant) {
	s.wakeAt = never
	if len(s.heap) > 0 {
		s.wakeAt = min(s.heap[0].at, now.add(longestSleep))
		s.timer.Reset(now.until(s.wakeAt))
	}
}

// keepTime is the goroutine that rings alarms. It never waits for the agent or for user code.
func (c *Client) keepTime() {
	defer c.goroutines.Done()
	for {
		select {
		case <-c.closing:
			return
		case <-c.alarms.timer.C:
		}
		c.mu.Lock()
		now := clock()
		if c.alarms.anyDue(now) {
			c.catchUp()
		}
		for c.alarms.anyDue(now) {
			heap.Pop(&c.alarms.heap).(*alarm).owner.due(now)
		}
		c.alarms.arm(clock())
		c.flushAndUnlock()
	}
}
