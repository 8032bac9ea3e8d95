-- Operators' questions.
--
-- KEYS[1]  the lock, for i and b
-- ARGV[2]  i to inspect; b to break, with a number and a reason; l to list, with a cursor and a prefix
--
-- The reply is a cursor, then the rows of enum row_part.
local reply = { '0' }

local function add(key, record)
    reply[#reply + 1] = { key, record.id, record.info, record.number, now - record.since,
        record.reason ~= '' and 1 or 0 }
end

if ARGV[2] == 'l' then
    local pattern = ARGV[4]:gsub('[%[%]*?\\]', '\\%0') .. '*'
    local page = call('SCAN', ARGV[3], 'MATCH', pattern, 'COUNT', 500,
        'TYPE', shape == 'h' and 'hash' or 'string')
    reply[1] = page[1]
    for _, key in ipairs(page[2]) do
        local record = (shape == 'h' or call('GETRANGE', key, 0, 6) == 'dlock1 ') and read(key)
        if record and record.number > 0 then add(key, record) end
    end
    return reply
end

local key = KEYS[1]
local record, label = read(key)
if label then
    -- Another client's value is its right to release the lock, or not a lock at all: never show it.
    add(key, { id = '', info = 'another client', number = 0, since = now, reason = '' })
elseif record and ARGV[2] == 'i' then
    add(key, record)
elseif record and (ARGV[3] == '0' or record.number == ARGV[3] + 0) then
    -- Only a mark: its engine must warn the holder before the key goes.
    record.reason = ARGV[4]
    write(key, record)
    add(key, record)
end
return reply
