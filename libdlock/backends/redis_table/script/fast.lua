-- The table's script is the files of this folder, joined in the order of CMakeLists.txt. One call
-- carries a batch of operations under one lease. docs/redis.md describes what is stored.
--
-- This first part takes free locks and releases unshared ones with one read and one write, and
-- returns before the rest is even defined, since Lua builds every function anew at each call.
--
-- KEYS[1]  the table
-- ARGV[1]  the header as the caller last saw it; empty if it never has
-- ARGV[2]  the turn that this call follows; empty if the caller does not know what has run
-- ARGV[3]  its own turn
-- ARGV[4]  a letter for each operation
-- ARGV[5]  "MODE LEASE MAX_LEASE": s for a single address, p if the caller polls, u for unsafe
-- ARGV[6]  empty, or "ACTION VOUCH REIGN NUMBER TURN POSTED": see lease.lua
-- ARGV[7]  the field of the lease's turn; then each operation's field; then each one's argument
--
-- The reply is the number of the grants if all went well here; otherwise see main.lua.
local call, pcall_redis = redis.call, redis.pcall
local byte, find, format, sub = string.byte, string.find, string.format, string.sub
local key, kinds = KEYS[1], ARGV[4]
local count = #kinds
local got = call('HMGET', key, 'h', 'c', unpack(ARGV, 7, 7 + count))
local unsafe = byte(ARGV[5]) == 117
-- Taking one's own entry away is safe under any run, so releases alone are spared the check.
local only_releases = not find(kinds, '[^r]')
local replication = not (unsafe or only_releases) and pcall_redis('INFO', 'replication')
local now, number = nil, 0
local left, written -- The operations that remain, and the fields that this part has changed.

if got[1] == ARGV[1] and got[3] == ARGV[2] and ARGV[6] == '' and byte(got[1], 3) == 111
    and (not replication or not replication.err and find(replication, 'role:master', 1, true)
        and find(replication, sub(got[1], 5, 58), 1, true)) then
    local sets, set_count, deletes, delete_count, seen, stamp = {}, 0, {}, 0, {}, nil
    for i = 1, count do
        local kind, field, value = byte(kinds, i), ARGV[7 + i], got[3 + i]
        if not value and (kind == 97 or kind == 116) and seen[field] == nil then -- a, t
            if not stamp then
                local time = call('TIME')
                now = time[1] * 1000000 + time[2]
                number = math.max((got[2] or 0) + 1, now)
                stamp = format('%017d%017d', number, now)
            end
            sets[set_count + 1], sets[set_count + 2] = field, ARGV[7 + count + i] .. stamp
            set_count = set_count + 2
            seen[field] = true
        elseif value and kind == 114 and seen[field] == nil -- r
            and find(value, ARGV[7 + count + i], 1, true) == 1 then
            delete_count = delete_count + 1
            deletes[delete_count] = field
            seen[field] = true
        else
            left = left or {}
            left[#left + 1] = i
            seen[field] = seen[field] or false
        end
    end

    local result = 0
    if left and only_releases then
        result = nil -- The rest of the script checks the run, and may refuse the whole call.
    elseif stamp then
        result = pcall_redis('HSET', key, ARGV[7], ARGV[3], 'c', sub(stamp, 1, 17), unpack(sets))
    elseif ARGV[3] ~= ARGV[2] and not left then
        result = pcall_redis('HSET', key, ARGV[7], ARGV[3])
    end
    if type(result) == 'number' then
        if delete_count > 0 then call('HDEL', key, unpack(deletes)) end
        if not left then return number end
        written = seen
    else
        left, number = nil, 0
    end
end

