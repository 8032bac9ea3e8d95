-- Locks and their entries, as stored. A lock is a doubly linked list of entries, holders first, so
-- that no operation costs more for a long queue. A lock with one plain holder is a single field.
local locks = {}

local function solo_lock(lock, value)
    local id = sub(value, 1, 24)
    lock.entries[id] = { id = id, prev = NONE, next = NONE, lease = sub(value, 25, 40),
        info = sub(value, 41, -35), number = tonumber(sub(value, -34, -18)),
        since = tonumber(sub(value, -17)), shared = false, min_hold = 0, attempt = 0, keep = 0,
        state = 'h', dirty = true }
    lock.first, lock.last, lock.holders, lock.solo = id, id, 1, id
end

local function lock_of(field)
    local lock = locks[field]
    if lock then return lock end
    local value = read(field)
    lock = { field = field, name = sub(field, 2), entries = {}, first = NONE, last = NONE,
        waiting = NONE, cursor = NONE, holders = 0, waiters = 0, sharers = 0, permits = 0, kept = 0,
        horizon = 0, soonest = 0, watched = 0, changed = 0 }
    locks[field] = lock
    if value and byte(value) ~= 81 then
        solo_lock(lock, value)
    elseif value then
        local holders, waiters, sharers, permits, kept, horizon, soonest, watched, changed
        lock.first, lock.last, lock.waiting, lock.cursor, holders, waiters, sharers, permits, kept,
            horizon, soonest, watched, changed = match(value,
            '^Q (%S+) (%S+) (%S+) (%S+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+)$')
        lock.holders, lock.waiters, lock.sharers = holders + 0, waiters + 0, sharers + 0
        lock.permits, lock.kept, lock.horizon = permits + 0, kept + 0, horizon + 0
        lock.soonest, lock.watched, lock.changed = soonest + 0, watched + 0, changed + 0
    end
    return lock
end

-- An entry's state is h as a rule, r once revoked, and k once only min_hold keeps it. Its number
-- is 0 while it waits. Returns false if there is none.
local function entry_of(lock, id)
    local entry = lock.entries[id]
    if entry ~= nil then return entry end
    local value = not lock.solo and lock.first ~= NONE and read('e' .. id .. lock.name)
    entry = false
    if value then
        local prev, next, lease, state, shared, granted, since, min_hold, attempt, keep, rest =
            match(value, '^(%S+) (%S+) (%x+) (%a) (%d) (%d+) (%d+) (%d+) (%d+) (%d+) ()')
        entry = { id = id, prev = prev, next = next, lease = lease, state = state,
            shared = shared == '1', number = granted + 0, since = since + 0,
            min_hold = min_hold + 0, attempt = attempt + 0, keep = keep + 0,
            info = sub(value, rest), stored = true }
    end
    lock.entries[id] = entry
    return entry
end

-- Returns the entry, marked to be saved.
local function edit(lock, id)
    local entry = entry_of(lock, id)
    entry.dirty, lock.dirty = true, true
    return entry
end

local function sole_holder(lock)
    local entry = lock.holders == 1 and lock.waiters == 0 and lock.watched <= now
        and entry_of(lock, lock.first)
    return entry and not entry.shared and entry.state == 'h'
        and entry.min_hold + entry.attempt + entry.keep == 0 and entry
end

local function save_lock(lock)
    local sole = sole_holder(lock)
    if sole then
        write(lock.field,
            sole.id .. sole.lease .. sole.info .. format('%017d%017d', sole.number, sole.since))
        if sole.stored then write('e' .. sole.id .. lock.name, false) end
        return
    end
    write(lock.field, (lock.first ~= NONE or lock.watched > now)
        and format('Q %s %s %s %s %d %d %d %d %d %d %d %d %d', lock.first, lock.last, lock.waiting,
            lock.cursor, lock.holders, lock.waiters, lock.sharers, lock.permits, lock.kept,
            lock.horizon, lock.soonest, lock.watched, lock.changed))
    for id, entry in pairs(lock.entries) do
        if entry and entry.dirty then
            write('e' .. id .. lock.name, format('%s %s %s %s %d %d %d %d %d %d ', entry.prev,
                entry.next, entry.lease, entry.state, entry.shared and 1 or 0, entry.number,
                entry.since, entry.min_hold, entry.attempt, entry.keep) .. entry.info)
        end
    end
end

