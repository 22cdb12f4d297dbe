-- Renews one gateway's place in the fleet. It returns nothing of the others, so that a fleet's traffic grows linearly
-- with its size. A gateway whose place has expired keeps its presence for a while, so that dashboards can report it.
-- KEYS: when each gateway expires (sorted set), their presence (hash), their endpoints' latencies (hash).
-- ARGV: gateway id, lifetime in ms, presence ('' to leave), latencies ('' to keep the last).
local SILENT_KEPT_MS, MAX_SILENT = 15 * 60000, 50
local expiries, presence, latencies = KEYS[1], KEYS[2], KEYS[3]
local gateway, lifetime_ms = ARGV[1], tonumber(ARGV[2])

local time = redis.call('TIME')
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)

local function drop(id)
  redis.call('ZREM', expiries, id)
  redis.call('HDEL', presence, id)
  redis.call('HDEL', latencies, id)
end

if ARGV[3] == '' then
  drop(gateway)
  return
end

redis.call('ZADD', expiries, now_ms + lifetime_ms, gateway)
redis.call('HSET', presence, gateway, ARGV[3])
if ARGV[4] ~= '' then redis.call('HSET', latencies, gateway, ARGV[4]) end
for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, lifetime_ms + SILENT_KEPT_MS) end

local silent = redis.call('ZRANGEBYSCORE', expiries, '-inf', now_ms)
if #silent == 0 then return end
redis.call('HDEL', latencies, unpack(silent))
local too_old = redis.call('ZCOUNT', expiries, '-inf', now_ms - SILENT_KEPT_MS)
for index = 1, math.max(too_old, #silent - MAX_SILENT) do drop(silent[index]) end
