-- Admits the call, runs it, and replies with the values that table.h lists. A call is refused whole
-- unless it is of this epoch and in its turn, so one that was delayed on the way can do no harm.
local EPOCH = '^1 %a %S+ %S+ (%S+)'
local renewing = action == 'open' or action == 'renew'
local verdicts, answer, sweeping = {}, 0, false

-- Returns why the call is refused, if it is.
local function admit()
    local lease, turn = lease_of(me), tonumber(got[3])
    if ARGV[2] ~= '' and got[3] ~= ARGV[2] then return lease and 'order' or 'gone' end
    if ARGV[2] == '' and turn and turn >= tonumber(ARGV[3]) then return 'order' end
    if not lease and action == 'open' then
        local class = open_lease()
        if class then
            answer = { class.lease, class.max_lease }
            return 'conflict'
        end
    elseif not lease or lease.epoch ~= header.epoch or lease.expiry <= max(now, vouched) then
        return 'gone'
    end
end

local function run()
    full = write_first(ARGV[7], ARGV[3])
    if action == 'open' then -- Find out now, not halfway through a change, if a right is missing.
        call('HDEL', key, '')
        call('HSCAN', key, 0, 'COUNT', 1)
    end
    if action then counter = max(counter, tonumber(highest)) end
    if renewing then renew_lease() end
    for n = 1, left and #left or count do
        local i = left and left[n] or n
        local field, argument = ARGV[7 + i], ARGV[7 + count + i]
        if not (written and written[field]) and fields[field] == nil then
            fields[field] = got[3 + i]
        end
        verdicts[n] = i .. ' '
            .. operations[sub(kinds, i, i)](lock_of(field), sub(argument, 1, 24), argument)
    end
    if action == 'close' then
        drop_lease(me)
    elseif renewing or action == 'sweep' then
        sweeping = sweep(action == 'sweep')
    end
end

-- A turn that has run and is not here shows that the data has gone back in time.
local known_epoch = match(ARGV[1], EPOCH)
local rewound = action and got[3] and tonumber(got[3]) < tonumber(known_turn)
    and match(got[1] or '', EPOCH) == known_epoch
local status = check_header(rewound)
if status == 'replica' then return redis.error_reply('READONLY dlock needs the primary') end
if status then return { status, got[1] or '' } end

local polled = mode == 'p' and renewing
local current = known_epoch == header.epoch and (not polled or keep_reign(reign))
pass_time(current and polled and tonumber(vouch))
if action ~= 'query' then status = not current and 'epoch' or not written and admit() or nil end
if status or action == 'query' then
    pass_memory_limit()
    if not status then answer = answer_query(kinds, ARGV[8], ARGV[9]) end
else
    run()
end

save_locks()
post_news()
local text = header_text()
if text ~= got[1] then write('h', text) end
if counter > max(tonumber(got[2]) or 0, number) then write('c', format('%d', counter)) end
commit()
for _, message in ipairs(messages) do pcall_redis('PUBLISH', message[1], message[2]) end

local grace = 0
if header.state == PENDING then
    grace, wants_vouch = header.length, true
elseif header.state == GRACE then
    grace = max(header.start + header.length - now, 1)
    wants_vouch = grace == 1
end
return { status or 'ok', text, header.epoch, now, grace, header.cause,
    (wants_vouch and 'v' or '') .. (sweeping and 's' or ''),
    number, concat(verdicts, '\n'), action ~= 'query' and concat(news[me] or {}) or '',
    leases[me] and leases[me].posted or 0, answer }
