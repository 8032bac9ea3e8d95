-- A batch of operations, each of which may be repeated.
--
-- KEYS     a lock for each operation; then, unless a Cluster call can do without them, the
--          counter, this engine's generation and, for Redlock, the longest lease in use
-- ARGV[2]  a letter for each operation: see enum op_kind
-- ARGV[3]  the caller's generation, which rises whenever it gives up on a reply
-- ARGV[4]  1 if a call of an earlier generation may yet arrive and create one of these keys
-- ARGV[5]  the highest number that the caller has seen
-- then     "ID ROUND ATTEMPT NUMBER INFO" for each operation
--
-- The reply is laid out in enum reply_part, and its verdicts are those of enum verdict.
local OURS, CREATED, REVOKED, MISSING, HELD, CONTESTED, FOREIGN, FAILED = 1, 2, 3, 4, 5, 6, 7, 8
local kinds = ARGV[2]
local count = #kinds
local counter_key, generation_key, longest_key = KEYS[count + 1], KEYS[count + 2], KEYS[count + 3]
local reply = { '', '', 0, 0 }

if mode == 'q' then
    local server, replication = try('INFO', 'server'), try('INFO', 'replication')
    if type(server) ~= 'string' or type(replication) ~= 'string' then return { 'blind' } end
    if not replication:find('role:master', 1, true) then return { 'replica' } end
    reply[2], reply[3] = match(server, 'run_id:(%x+)'), match(server, 'uptime_in_seconds:(%d+)')
    if not reply[2] or not reply[3] then return { 'blind' } end
    reply[4] = tonumber(call('GET', longest_key)) or 0
    if count == 0 and lease + 0 >= reply[4] then try('SET', longest_key, lease, 'PX', lease) end
end

if counter_key then
    if count == 0 then call('PERSIST', counter_key) end -- A write, so that a replica says so.
    local generation = tonumber(call('GET', generation_key)) or 0
    if generation > ARGV[3] + 0 then return reply end
    if ARGV[4] == '1' and generation < ARGV[3] + 0 then
        try('SET', generation_key, ARGV[3], 'EX', 600)
    end
end

local counter
local function read_counter()
    counter = counter or tonumber(call('GET', counter_key)) or 0
    return counter
end

-- A Cluster has a counter a slot, so each goes once any server's clock must have passed it.
local function raise_counter(number)
    if number <= read_counter() then return end
    call('SET', counter_key, format('%d', number))
    counter = number
    if cluster == '1' then
        call('PEXPIRE', counter_key, format('%d', math.max(number - now, 0) / 1000 + lease + 60000))
    end
end

local function next_number()
    if mode == 'h' then return read_counter() + 1 end
    local number = math.max(read_counter() + 1, now, ARGV[5] + 1)
    if mode == 'k' then raise_counter(number) end
    return number
end

-- Returns the record if the caller may act on it; otherwise nil, a verdict and the time left.
local function own(key, mine)
    local record, label = read(key)
    if not record and not label then return nil, MISSING end
    if record and record.id == mine.id
        and (record.attempt < mine.attempt and record.number == mine.number
            or record.attempt == mine.attempt and record.engine == me
                and record.round <= mine.round) then
        return record
    end
    return nil, label and FOREIGN or record.number == 0 and CONTESTED or HELD, call('PTTL', key)
end

-- The holder of a claimed key may still go by a longer lease, that of its last agent.
local function time_to_live(key, mine)
    return mine.attempt > 0 and format('%d', math.max(lease + 0, call('PTTL', key))) or lease
end

local function confirmed(record)
    if record.reason ~= '' then return REVOKED, record.reason end
    return OURS
end

local operations = {}

function operations.t(key, mine)
    local record, verdict, left = own(key, mine)
    if not record and verdict ~= MISSING then return verdict, left end
    if record and record.round == mine.round and record.number > 0 then
        call('PEXPIRE', key, lease)
        return OURS, record.number
    end
    local number = next_number()
    mine.number = mode == 'k' and number or 0
    write(key, mine, lease)
    return OURS, number
end

local function store(key, mine, may_create, claims)
    local record, verdict = own(key, mine)
    if not record and not (may_create and verdict == MISSING) then return verdict end
    if claims and record.reason ~= '' then return HELD end
    if counter_key then raise_counter(mine.number) end
    if record then mine.since, mine.reason = record.since, record.reason end
    write(key, mine, time_to_live(key, mine))
    if not record then return CREATED end
    return confirmed(record)
end

function operations.s(key, mine) return store(key, mine, false, false) end
function operations.S(key, mine) return store(key, mine, true, false) end
function operations.c(key, mine) return store(key, mine, false, true) end

function operations.n(key, mine)
    local record, verdict = own(key, mine)
    if not record then return verdict end
    call('PEXPIRE', key, time_to_live(key, mine))
    return confirmed(record)
end

function operations.u(key, mine)
    local record, verdict = own(key, mine)
    if not record then return verdict end
    call('DEL', key)
    return OURS
end

function operations.r(key, mine)
    local verdict = operations.u(key, mine)
    if verdict ~= OURS then return verdict end
    local braced = shape == 'h' and not key:find('{', 1, true)
    local channel = channel_prefix .. (braced and '{' .. key .. '}' or key)
    try('PUBLISH', channel, '0')
    if shape == 'h' and cluster == '1' then try('SPUBLISH', channel, '0') end
    return OURS
end

-- A full server refuses new keys, which must not keep the others from being renewed or released.
for i = 1, count do
    local argument = ARGV[5 + i]
    local id, round, attempt, number, rest = match(argument, '^(%x+) (%d+) (%d+) (%d+) ()')
    local done, verdict, detail = pcall(operations[kinds:sub(i, i)], KEYS[i], { id = id,
        engine = me, round = round + 0, attempt = attempt + 0, number = number + 0, since = now,
        reason = '', info = argument:sub(rest) })
    if not done then
        verdict, detail = FAILED, type(verdict) == 'table' and verdict.err or tostring(verdict)
        if detail:find('READONLY', 1, true) then
            return redis.error_reply('READONLY dlock needs the primary')
        end
    end
    reply[3 + 2 * i], reply[4 + 2 * i] = verdict, detail or 0
end
return reply
