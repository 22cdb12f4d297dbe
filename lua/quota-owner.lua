-- The operator's work on one group's counters. ARGV[1] says which. With no FIELD, it means all of the group.
--
-- list N FIELD…   KEYS[1] is the hash. Returns the time in ms, then the fields and values of about N counters at most
-- count           KEYS are sets of leases. Returns how many are live in each
-- reset FIELD…    KEYS[1] is the hash. Returns the time. Leases stay, because their requests are still running
-- confirm FIELD…  Resets again if the hash has been lost since a reset. Otherwise it returns nothing
-- announce TEXT   KEYS[1] is the list of resets that witness.lua reads

local HOUR_MS = 3600000
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local verb, key = ARGV[1], KEYS[1]

if verb == 'reset' or verb == 'confirm' then
  -- The note of quota.lua that the hash has always been whole, or gateways would put back what they remember.
  local whole = struct.pack('<BdddI4dddd', 0, 1, 1, 0, 0, 0, 0, 0, 2 ^ 53)
  if verb == 'confirm' and redis.call('HGET', key, '#') == whole then return nil end
  local lifetime = math.max(redis.call('PTTL', key), HOUR_MS)
  if #ARGV == 1 then redis.call('UNLINK', key) end
  for i = 2, #ARGV do redis.call('HDEL', key, ARGV[i], ARGV[i] .. '~', ARGV[i] .. '?a') end
  redis.call('HSET', key, '#', whole)
  redis.call('PEXPIRE', key, string.format('%.0f', lifetime))
  return now
end

if verb == 'announce' then
  redis.call('ZREMRANGEBYSCORE', key, '-inf', now - HOUR_MS)
  redis.call('ZADD', key, 'NX', now, ARGV[2])
  return redis.call('PEXPIRE', key, string.format('%.0f', HOUR_MS))
end

if verb == 'count' then
  local counts = {}
  for i, leases in ipairs(KEYS) do counts[i] = redis.call('ZCOUNT', leases, now + 1, '+inf') end
  return counts
end

local reply, cursor = { now }, '0'
for i = 3, #ARGV do
  local value = redis.call('HGET', key, ARGV[i])
  if value then reply[#reply + 1], reply[#reply + 2] = ARGV[i], value end
end
if #ARGV > 2 then return reply end
repeat
  local page = redis.call('HSCAN', key, cursor, 'COUNT', 200)
  cursor = page[1]
  for _, text in ipairs(page[2]) do reply[#reply + 1] = text end
until cursor == '0' or #reply > 2 * ARGV[2]
return reply
