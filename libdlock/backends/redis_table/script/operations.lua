-- The operations of a batch. An argument begins with the entry's id and the caller's lease. Each
-- may be repeated, and returns its verdict, which table.h lists.
local full = false
local operations = {}

local function granted(entry)
    return format('g %d %d', entry.number, entry.state == 'r' and 1 or 0)
end

local function describe(lock, entry, text)
    if entry.info == text then return end
    edit(lock, entry.id).info = text
    if entry.number > 0 then holders_changed(lock) end
end

local function request(lock, id, text, try, shared, permits, min_hold)
    if header.state ~= OPEN then return 'a' end
    local entry = entry_of(lock, id)
    if entry and entry.lease ~= me then
        if not of_earlier_epoch(entry.lease) then return 'l' end
        remove(lock, entry)
    end
    settle(lock)
    entry = entry_of(lock, id) -- A call that outlived its lease may just have dropped its own.
    if entry then
        describe(lock, entry, text)
    elseif full then
        return 'm'
    elseif shared and lock.sharers > 0 and lock.permits ~= permits then
        return lock.unfinished and 'a' or format('p %d', lock.permits)
    elseif try and (lock.waiting ~= NONE or not has_room(lock, shared)) then
        return lock.unfinished and 'a' or lock.overdue and 'v' or 'b'
    else
        entry = { id = id, lease = me, state = 'h', shared = shared, number = 0, since = now,
            min_hold = min_hold, attempt = 0, keep = 0, info = text }
        if shared then lock.permits = permits end
        append(lock, entry)
        if lock.waiting == id and has_room(lock, shared) then grant(lock, entry) end
    end
    return entry.number > 0 and granted(entry) or format('q %d', patience(lock))
end

function operations.a(lock, id, argument)
    return request(lock, id, sub(argument, 41), false, false, 0, 0)
end

function operations.t(lock, id, argument)
    return request(lock, id, sub(argument, 41), true, false, 0, 0)
end

function operations.A(lock, id, argument)
    local try, shared, permits, min_hold, rest = match(argument, '^(%d) (%d) (%d+) (%d+) ()', 41)
    return request(lock, id, sub(argument, rest), try == '1', shared == '1', permits + 0,
        min_hold * 1000)
end

-- An entry of an earlier epoch is the caller's own, which it has not claimed yet.
local function release(lock, id, keep_min_hold)
    local entry = entry_of(lock, id)
    local found = entry and (entry.lease == me or of_earlier_epoch(entry.lease))
    if found and keep_min_hold then
        vacate(lock, entry)
    elseif found then
        remove(lock, entry)
    end
    settle(lock)
    return format('%s %d', found and 'o' or 'l', lock.unfinished and 1 or 0)
end

function operations.r(lock, id)
    return release(lock, id, false)
end

function operations.R(lock, id)
    return release(lock, id, true)
end

-- The same attempt comes again as a retry, or from the owning engine after a change of epoch.
-- A retry is not refused for a break that came in between: nobody would then remove the entry.
function operations.c(lock, id, argument)
    local ticket, attempt, keep, rest = match(argument, '^(%d+) (%d+) (%d+) ()', 41)
    local entry = entry_of(lock, id)
    attempt = attempt + 0
    if not entry or entry.number == 0 or entry.number ~= ticket + 0
        or entry.state == 'k' or entry.state == 'r' and entry.lease ~= me
        or attempt < entry.attempt
        or attempt == entry.attempt and entry.lease ~= me and not of_earlier_epoch(entry.lease)
        or header.state == OPEN and has_lapsed(entry) then
        return 'l'
    end
    edit(lock, id)
    if attempt > 0 then -- Its holder may still go by a deadline from the old lease.
        entry.keep = max(lapse_of(entry), now + keep)
    end
    entry.lease, entry.attempt = me, attempt
    note_lapse(lock, entry)
    describe(lock, entry, sub(argument, rest))
    return granted(entry)
end

function operations.d(lock, id, argument)
    local entry = entry_of(lock, id)
    if entry and entry.lease == me then describe(lock, entry, sub(argument, 41)) end
    return 'o'
end

function operations.k(lock)
    settle(lock)
    return format('k %d %d', patience(lock), lock.changed)
end

-- A watched lock has a record even when it is free, which keeps it off the fast path.
function operations.w(lock)
    if lock.watched <= now then lock.changed = now end
    lock.watched, lock.dirty = max(lock.watched, now + 2 * lease_length), true
    return operations.k(lock)
end

-- One step of a scan that goes round the table for ever. Returns whether to go on at once.
local function sweep(again)
    local cursor, swept_at = match(read('s') or '0 0', '^(%d+) (%d+)$')
    if header.state ~= OPEN or not again and math.abs(now - swept_at) < 200000 then return false end
    local page = call('HSCAN', key, cursor, 'COUNT', 200)
    local found, before = page[2], dropped
    for i = 1, #found, 2 do
        if fields[found[i]] == nil then fields[found[i]] = found[i + 1] end
    end
    for i = 1, #found, 2 do
        local field, value, kind = found[i], found[i + 1], sub(found[i], 1, 1)
        if kind == 'n' and (byte(value) == 81 or expiry_of(sub(value, 25, 40)) <= vouched) then
            local lock = lock_of(field)
            settle(lock)
            if lock.first == NONE and lock.watched <= now then
                lock.dirty, dropped = true, dropped + 1
            end
        elseif kind == 'e' and expiry_of(match(value, '^%S+ %S+ (%x+)')) <= vouched then
            local lock = lock_of('n' .. sub(field, 26))
            local entry = entry_of(lock, sub(field, 2, 25))
            if entry and has_lapsed(entry) and not vacate(lock, entry) then
                dropped = dropped + 1
                settle(lock)
            end
        elseif kind == 'l' and lease_of(sub(field, 2)) and expiry_of(sub(field, 2)) <= vouched then
            drop_lease(sub(field, 2))
            dropped = dropped + 1
        end
    end
    write('s', format('%s %d', page[1], now))
    return dropped > before or page[1] ~= '0' and #found < 200
end

