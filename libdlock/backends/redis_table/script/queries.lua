-- Operators' questions, one to a call. They need no lease.
local function answer_query(kind, field, argument)
    local answer, room = {}, 2000

    -- A lock is {name, holders, waiters, then six values for each entry}.
    local function add_lock(lock)
        settle(lock)
        local row = { lock.name, lock.holders, lock.waiters }
        local function add_entries(id, most)
            for _ = 1, min(most, max(room, 10)) do
                local entry = entry_of(lock, id)
                id, room = entry.next, room - 1
                if entry.number == 0 and header.state == OPEN and has_lapsed(entry) then
                    remove(lock, entry)
                else
                    local size = #row
                    row[size + 1], row[size + 2] = entry.info, entry.number
                    row[size + 3], row[size + 4] = now - entry.since, held_until(entry) - now
                    row[size + 5] = entry.state .. (entry.shared and 's' or 'x')
                    row[size + 6] = entry.shared and lock.permits or 0
                end
            end
        end
        add_entries(lock.first, min(lock.holders, 1000))
        add_entries(lock.waiting, min(lock.waiters, 100))
        row[3] = lock.waiters
        if lock.first ~= NONE then answer[#answer + 1] = row end
    end

    -- A live holder's entry is only marked: its engine must warn the holder before it goes.
    local function revoke(lock)
        local ticket, reason = match(argument, '^(%d+) (.*)$')
        settle(lock)
        local id, broken = lock.first, 0
        for _ = 1, lock.holders do
            local entry = entry_of(lock, id)
            id = entry.next
            if ticket == '0' or entry.number == ticket + 0 then
                broken = broken + 1
                if entry.state == 'k' then
                    remove(lock, entry)
                elseif entry.state == 'h' then
                    edit(lock, entry.id)
                    entry.state, entry.min_hold = 'r', 0
                    holders_changed(lock)
                    tell(entry.lease, 'r ' .. entry.id .. ' ' .. reason .. '\n')
                    news[entry.lease].lasting = true
                end
            end
        end
        settle(lock)
        return broken
    end

    if kind == 'i' then
        add_lock(lock_of(field))
    elseif kind == 'l' then
        local page = call('HSCAN', key, argument, 'COUNT', 400)
        answer[1] = page[1]
        for i = 1, #page[2], 2 do
            if sub(page[2][i], 1, #field) == field then
                fields[page[2][i]] = page[2][i + 1]
                add_lock(lock_of(page[2][i]))
            end
        end
    elseif kind == 'b' then
        return revoke(lock_of(field))
    else -- Whether the user may publish, and the settings of the live engines.
        answer[1] = type(pcall_redis('PUBLISH', key .. ':' .. me, '')) == 'number' and 1 or 0
        for _, class in pairs(read_classes()) do
            if class.expiry > now then
                answer[#answer + 1] = { class.lease, class.max_lease, class.mode, class.count }
            end
        end
    end
    return answer
end

