-- Leases, and the news for their engines. A lease that has expired is never extended.
--
-- ARGV[6] names an action: open, renew, close, sweep, peek (nothing), or query (no lease needed).
-- With it come the time vouched for and its reign, the highest grant number that the caller has
-- seen, the last turn that it knows to have run, and how many messages it knew of at its last
-- renewal.
local action, vouch, reign, highest, known_turn, known_posted =
    match(ARGV[6], '^(%a+) (%d+) (%d+) (%d+) (%d+) (%d+)$')
local leases, news, messages = {}, {}, {}

-- false if there is none.
local function lease_of(id)
    if leases[id] == nil then
        local epoch, expiry, posted, class =
            match(read('l' .. id) or '', '^(%S+) (%d+) (%d+) (%S+)$')
        leases[id] = epoch and { epoch = epoch, expiry = tonumber(expiry),
            posted = tonumber(posted), class = class } or false
    end
    return leases[id]
end

local function save_lease(id)
    local lease = leases[id]
    write('l' .. id, format('%s %d %d %s', lease.epoch, lease.expiry, lease.posted, lease.class))
end

local function expiry_of(id)
    local lease = lease_of(id)
    return lease and lease.expiry or 0
end

local function of_earlier_epoch(id)
    local lease = lease_of(id)
    return lease and lease.epoch ~= header.epoch
end

local function drop_lease(id)
    update_class(leases[id].class, -1, 0)
    leases[id] = false
    write('l' .. id, false)
    write('q' .. id, false)
    write('b' .. id, false)
end

-- A grace period lasts one max_lease, which must cover every lease. Returns a class in the way.
local function open_lease()
    if header.state ~= OPEN and not unsafe then header.length = max(header.length, max_lease) end
    for _, class in pairs(read_classes()) do
        if class.expiry > now and (lease_length > class.max_lease or class.lease > max_lease) then
            return class
        end
    end
    local class = format('%d/%d/%s', lease_length, max_lease, mode)
    leases[me] = { epoch = header.epoch, expiry = now + lease_length, posted = 0, class = class }
    update_class(class, 1, 0)
end

-- Revocations are kept until a later renewal shows that their engine has read them.
local function renew_lease()
    local lease = leases[me]
    lease.expiry = max(lease.expiry, now + lease_length)
    save_lease(me)
    update_class(lease.class, 0, lease.expiry)
    local posted, lines = match(read('b' .. me) or '', '^(%d+)\n(.*)$')
    if posted and tonumber(posted) <= tonumber(known_posted) then
        write('b' .. me, false)
    elseif posted then
        news[me] = { lines }
    end
end

local function tell(id, line)
    local lines = news[id] or {}
    lines[#lines + 1] = line
    news[id] = lines
end

-- Messages are numbered, so that an engine can tell that it has missed one.
local function post_news()
    for id, lines in pairs(news) do
        local lease = (id ~= me or action == 'query') and lease_of(id)
        if lease then
            lease.posted = lease.posted + 1
            save_lease(id)
            local head, text = format('%d\n', lease.posted), concat(lines)
            messages[#messages + 1] = { key .. ':' .. id, head .. text }
            if lines.lasting then
                write('b' .. id, head .. (match(read('b' .. id) or '', '\n(.*)$') or '') .. text)
            end
        end
    end
end

