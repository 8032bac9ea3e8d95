-- Reading and writing fields. A script that fails keeps what it has written, so changes wait here
-- until the end. Times are the server's, in microseconds. Numbers are written with %d, because
-- Lua's own conversion keeps only 14 digits.
local match, concat, max, min = string.match, table.concat, math.max, math.min
local NONE, FAR = '-', 2 ^ 53

if not now then
    local time = call('TIME')
    now = time[1] * 1000000 + time[2]
end

local me = sub(ARGV[7], 2)
local counter = max(tonumber(got[2]) or 0, number)
local fields, changes = {}, {}

local function read(field)
    if fields[field] == nil then fields[field] = call('HGET', key, field) end
    return fields[field]
end

-- false deletes.
local function write(field, value)
    fields[field], changes[field] = value, true
end

local function in_parts(command, words)
    for first = 1, #words, 2000 do
        call(command, key, unpack(words, first, min(first + 1999, #words)))
    end
end

local function commit()
    local sets, deletes = {}, {}
    for field in pairs(changes) do
        if fields[field] then
            sets[#sets + 1] = field
            sets[#sets + 1] = fields[field]
        else
            deletes[#deletes + 1] = field
        end
    end
    in_parts('HSET', sets)
    in_parts('HDEL', deletes)
end

-- A full server refuses a script only at its first write, and never at an HDEL. This is how
-- renewals and releases get through.
local function pass_memory_limit()
    call('HDEL', key, '')
end

-- The call's first write. Returns whether the server is full.
local function write_first(field, value)
    local result = pcall_redis('HSET', key, field, value)
    fields[field] = value
    if type(result) == 'number' then return false end
    if find(result.err, 'OOM', 1, true) then pass_memory_limit() end
    call('HSET', key, field, value)
    return true
end

