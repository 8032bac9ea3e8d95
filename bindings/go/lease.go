// The deadline that holds share, so that extending any number of them is one assignment.

package dlock

type lease struct {
	link    *link
	id      uint64
	until   instant
	entries int
	alarm   alarm // May be early: it is moved only when it rings.
}

func (l *link) joinLease(id uint64, until, now instant) *lease {
	joined := l.leases[id]
	if joined == nil {
		joined = &lease{link: l, id: id}
		joined.alarm.owner = joined
		l.leases[id] = joined
		l.client.alarms.set(&joined.alarm, until, now)
	}
	joined.entries++
	joined.extend(until)
	return joined
}

// The agent names a new lease whenever a client has had no holds, so empty ones must not linger.
func (s *lease) leave() {
	if s.entries--; s.entries == 0 {
		delete(s.link.leases, s.id)
		s.link.client.alarms.clear(&s.alarm)
	}
}

func (s *lease) extend(until instant) { s.until = max(s.until, until) }

func (s *lease) due(now instant) {
	c := s.link.client
	if now < s.until {
		c.alarms.set(&s.alarm, s.until, now)
		return
	}
	for _, call := range c.calls {
		if e, ok := call.(*entry); ok && e.lease == s {
			e.expire(now)
		}
	}
}
