-- What dlock stores at a lock's key; docs/migration.md describes it. This file opens both scripts.
--
-- ARGV[1]  "SHAPE MODE CLUSTER ENGINE LEASE_MS CHANNEL_PREFIX"
--          SHAPE: s for a string, h for Redisson's hash. MODE: see enum keys_mode.
local call, try, format, match = redis.call, redis.pcall, string.format, string.match
local shape, mode, cluster, me, lease, channel_prefix =
    match(ARGV[1], '^(%a) (%a) (%d) (%x+) (%d+) (%S+)$')
local time = call('TIME')
local now = time[1] * 1000000 + time[2]

-- Returns dlock's record; or nil, and another client's label if the key exists.
local function read(key)
    local value = shape == 's' and try('GET', key) or shape == 'h' and try('HGET', key, 'dlock')
    if type(value) ~= 'string' then
        if shape == 's' and not value or call('EXISTS', key) == 0 then return end
        return nil, ''
    end
    local id, engine, round, attempt, number, since, size, rest =
        match(value, '^dlock1 (%x+) (%x+) (%d+) (%d+) (%d+) (%d+) (%d+) ()')
    if not id then return nil, value end
    return { id = id, engine = engine, round = round + 0, attempt = attempt + 0,
        number = number + 0, since = since + 0, reason = value:sub(rest, rest + size - 1),
        info = value:sub(rest + size) }
end

-- Without `ttl_ms` the key keeps its expiry.
local function write(key, record, ttl_ms)
    local value = format('dlock1 %s %s %d %d %d %d %d ', record.id, record.engine, record.round,
        record.attempt, record.number, record.since, #record.reason) .. record.reason .. record.info
    if shape == 'h' then
        call('HSET', key, 'dlock', value)
        if ttl_ms then call('PEXPIRE', key, ttl_ms) end
    elseif ttl_ms then
        call('SET', key, value, 'PX', ttl_ms)
    else
        call('SET', key, value, 'KEEPTTL')
    end
end

