-- The admission rule, and dropping entries whose time is up. Long jobs are done in parts: a lock
-- that is left `unfinished` makes the caller come back for more.
local steps, dropped = 1000, 0
local wants_vouch = false

local function allowance()
    return max(min(steps, 250), 4)
end

local function holders_changed(lock)
    lock.changed, lock.moved, lock.stirred, lock.dirty = now, true, true, true
end

local function held_until(entry)
    return entry.number > 0 and entry.min_hold > 0 and entry.since + entry.min_hold or 0
end

-- When the entry may go without a release.
local function lapse_of(entry)
    return entry.state == 'k' and held_until(entry) or max(expiry_of(entry.lease), entry.keep)
end

local function has_lapsed(entry)
    return lapse_of(entry) <= (entry.state == 'k' and now or vouched)
end

-- No holder lapses before `horizon`. While a patrol is under way, `soonest` gathers the next one.
local function note_lapse(lock, entry)
    local lapse = lapse_of(entry)
    lock.horizon = lock.holders == 1 and lapse or min(lock.horizon, lapse)
    if lock.soonest > 0 then lock.soonest = min(lock.soonest, max(lapse, 1)) end
end

local function append(lock, entry)
    entry.prev, entry.next, entry.dirty, lock.dirty = lock.last, NONE, true, true
    if lock.last == NONE then lock.first = entry.id else edit(lock, lock.last).next = entry.id end
    lock.entries[entry.id], lock.last, lock.waiters = entry, entry.id, lock.waiters + 1
    if lock.waiting == NONE then lock.waiting = entry.id end
    if entry.shared then lock.sharers = lock.sharers + 1 end
end

local function remove(lock, entry)
    local before, after = entry.prev, entry.next
    if before == NONE then lock.first = after else edit(lock, before).next = after end
    if after == NONE then lock.last = before else edit(lock, after).prev = before end
    if lock.waiting == entry.id then lock.waiting, lock.stirred = entry.next, true end
    if lock.cursor == entry.id then lock.cursor = entry.next end
    if entry.shared then lock.sharers = lock.sharers - 1 end
    if entry.state == 'k' then lock.kept = lock.kept - 1 end
    if entry.number > 0 then
        lock.holders = lock.holders - 1
        holders_changed(lock)
    else
        lock.waiters = lock.waiters - 1
    end
    lock.entries[entry.id], lock.dirty = false, true
    if entry.stored then write('e' .. entry.id .. lock.name, false) end
end

-- Its holder is gone. Returns whether min_hold keeps it.
local function vacate(lock, entry)
    if held_until(entry) <= now then
        remove(lock, entry)
        return false
    end
    if entry.state ~= 'k' then
        edit(lock, entry.id).state, lock.kept = 'k', lock.kept + 1
        note_lapse(lock, entry)
        holders_changed(lock)
    end
    return true
end

local function has_room(lock, shared)
    return lock.holders == 0 or shared and entry_of(lock, lock.first).shared
        and (lock.permits == 0 or lock.holders < lock.permits)
end

local function grant(lock, entry)
    counter = max(counter + 1, now)
    entry.number, entry.since, entry.dirty = counter, now, true
    lock.waiting, lock.holders, lock.waiters = entry.next, lock.holders + 1, lock.waiters - 1
    note_lapse(lock, entry)
    holders_changed(lock)
end

-- Goes through the holders, but only once one of them may have lapsed: about once a lease.
local function patrol(lock)
    if lock.soonest == 0 then
        if lock.holders == 0 or lock.horizon > now then return end
        lock.cursor, lock.soonest = lock.first, FAR
    end
    lock.dirty = lock.dirty or not lock.solo
    for _ = 1, allowance() do
        if lock.cursor == NONE or lock.cursor == lock.waiting then
            lock.horizon = lock.holders > 16 and max(lock.soonest, now + 100000) or lock.soonest
            lock.cursor, lock.soonest = NONE, 0
            return
        end
        local entry = entry_of(lock, lock.cursor)
        lock.cursor, steps = entry.next, steps - 1
        if has_lapsed(entry) and not vacate(lock, entry) then
            dropped = dropped + 1
        else
            lock.soonest = min(lock.soonest, lapse_of(entry))
            if lapse_of(entry) <= now then lock.overdue, wants_vouch = true, true end
        end
    end
    lock.unfinished = true
end

-- During a grace period nothing is granted, and nothing dropped that a holder may yet claim.
local function settle(lock)
    if header.state ~= OPEN then return end
    lock.unfinished = false
    patrol(lock)
    for _ = 1, allowance() do
        if lock.waiting == NONE then return end
        local entry = entry_of(lock, lock.waiting)
        if entry.lease ~= me and has_lapsed(entry) then
            remove(lock, entry)
            dropped = dropped + 1
        elseif has_room(lock, entry.shared) then
            grant(lock, entry)
            tell(entry.lease, format('g %s %d\n', entry.id, entry.number))
        else
            return
        end
        steps = steps - 1
    end
    lock.unfinished = true
end

-- How soon whoever waits for the lock, or watches it, should look again.
local function patience(lock)
    if lock.unfinished then return 0 end
    if lock.holders == 0 or header.state ~= OPEN then return lease_length end
    return lock.horizon > now and min(lock.horizon - now + 1000, lease_length) or 25000
end

local function save_locks()
    for _, lock in pairs(locks) do
        -- No release will come for an entry that min_hold keeps, so the next in line must time it.
        if lock.stirred and lock.kept > 0 and lock.waiting ~= NONE then
            tell(entry_of(lock, lock.waiting).lease, 'k ' .. lock.waiting .. '\n')
        end
        if lock.moved and lock.watched > now then
            messages[#messages + 1] = { key .. ':w:' .. lock.name, format('%d', lock.changed) }
        end
        if lock.dirty then save_lock(lock) end
    end
end

