-- The header names the server run that the table belongs to. Under any other run, locks may have
-- been forgotten: a new epoch begins, whose grace period grants nothing until they have all ended.
--
-- A primary that has been replaced may not know it, and its clock goes on. So whatever time frees
-- is judged by `vouched`: a time after which a majority still named this server.
local mode, lease_length, max_lease = match(ARGV[5], '^(%a) (%d+) (%d+)$')
lease_length, max_lease = tonumber(lease_length), tonumber(max_lease)

local PENDING, GRACE, OPEN = 'p', 'g', 'o'
local header, vouched

local function parse_header(text)
    local state, replid, run, epoch, start, length, cause =
        match(text or '', '^1 (%a) (%S+) (%S+) (%S+) (%d+) (%d+) (%a+)$')
    return state and { state = state, replid = replid, run = run, epoch = epoch,
        start = tonumber(start), length = tonumber(length), cause = cause }
end

local function header_text()
    return format('1 %s %s %s %s %d %d %s', header.state, header.replid, header.run, header.epoch,
        header.start, header.length, header.cause)
end

local function info(section)
    local text = pcall_redis('INFO', section)
    return type(text) == 'string' and text or ''
end

-- Engines with the same settings form a class: {lease, max_lease, mode, count, expiry}.
local function read_classes()
    local classes = {}
    for name, length, most, how, members, expiry in
        string.gmatch(read('k') or '', '((%d+)/(%d+)/(%a))=(%d+),(%d+);') do
        classes[name] = { lease = tonumber(length), max_lease = tonumber(most), mode = how,
            count = tonumber(members), expiry = tonumber(expiry) }
    end
    return classes
end

local function update_class(name, joined, expiry)
    local classes, parts = read_classes(), {}
    classes[name] = classes[name] or { count = 0, expiry = 0 }
    classes[name].count = classes[name].count + joined
    classes[name].expiry = max(classes[name].expiry, expiry)
    for other, class in pairs(classes) do
        if class.count > 0 then
            parts[#parts + 1] = format('%s=%d,%d;', other, class.count, class.expiry)
        end
    end
    write('k', parts[1] and concat(parts) or false)
end

-- Numbers leap past any that a predecessor with a faster clock can have given. They are at
-- most one max_lease ahead of the clock when grants begin, which the next server counts on.
local function start_grace(start)
    header.state, header.start = GRACE, start
    counter = max(counter, start + 2 * header.length)
end

-- Whether a restart is the only way in which this server can have lost a table. CONFIG RESETSTAT
-- erases the signs of the others, and Redis 6 counts it only as CONFIG.
local function only_restarted(server)
    local commands = info('commandstats')
    for _, command in ipairs({ 'flush', 'swapdb', 'config|resetstat', 'config:' }) do
        if find(commands, 'cmdstat_' .. command, 1, true) then return false end
    end
    return commands ~= '' and find(server, '_mode:standalone', 1, true)
        and find(replication, 'second_repl_offset:-1', 1, true)
        and find(info('stats'), '\nevicted_keys:0\r', 1, true)
end

local function begin_epoch(replid, run, server)
    local old = header
    header = { state = PENDING, replid = replid, run = run, epoch = format('%d-%s', now, me),
        start = 0, length = max_lease, cause = old and 'replaced' or 'missing' }
    if old and old.state ~= OPEN then header.length = max(header.length, old.length) end
    for _, class in pairs(read_classes()) do header.length = max(header.length, class.max_lease) end
    write('v', false)
    write('r', false)
    if unsafe then
        header.length = 0
        start_grace(now)
    elseif mode == 's' and not got[1] and ARGV[1] == '' and only_restarted(server) then
        local uptime = tonumber(match(server, 'uptime_in_seconds:(%d+)')) or 0
        header.cause = 'started'
        start_grace(now - max(uptime - 1, 0) * 1000000) -- It reads up to a second high.
    elseif mode == 's' then
        start_grace(now)
    end
end

-- Begins an epoch if need be, or if `rewound`. Returns why the table cannot be used, if so.
local function check_header(rewound)
    header = parse_header(got[1])
    if got[1] and not header then return 'format' end
    if unsafe then
        if rewound or not header then begin_epoch('master_replid:' .. string.rep('-', 40), NONE) end
        return
    end
    replication = replication or info('replication')
    local replid = type(replication) == 'string' and match(replication, 'master_replid:%x+')
    if not replid or #replid ~= 54 then return 'blind' end
    if not find(replication, 'role:master', 1, true) then return 'replica' end

    -- The replication id changes at a restart too, so ordinary calls are spared this section.
    local sure = header and header.replid == replid and not rewound
    if sure and ARGV[6] == '' then return end
    local server = info('server')
    local run = match(server, 'run_id:(%x+)')
    if not run then return 'blind' end
    if not (sure and header.run == run) then begin_epoch(replid, run, server) end
end

-- A majority may name this server, then another, then this one again, all within one run. So an
-- epoch lasts for one reign: the configuration epoch of its first poll. False if it has ended.
local function keep_reign(reign)
    if not read('r') then write('r', reign) end
    if read('r') == reign then return true end
    begin_epoch(header.replid, header.run)
    return false
end

-- `vouch` is false, or a time that the caller read in this epoch, before a poll that succeeded.
local function pass_time(vouch)
    vouched = mode == 'p' and (tonumber(read('v')) or 0) or now
    if vouch and vouch > vouched then
        vouched = vouch
        write('v', format('%d', vouch))
    end
    if header.state == PENDING and (vouch or mode ~= 'p') then start_grace(now) end
    if header.state == GRACE and header.start + header.length <= vouched then
        header.state = OPEN
    end
end

