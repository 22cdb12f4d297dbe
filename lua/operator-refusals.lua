-- Stores one gateway's refusal summaries for one span of time. The fleet keeps only the records written last.
-- KEYS: rankings by gateway (hash), records by "GATEWAY CALLER" (hash), when each record was written (sorted set).
-- ARGV: gateway id, lifetime in ms, the most records to keep, its ranking, then pairs of a caller and its record.
local rankings, records, written = KEYS[1], KEYS[2], KEYS[3]
local gateway, lifetime_ms, most_records = ARGV[1], ARGV[2], tonumber(ARGV[3])

local time = redis.call('TIME')
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)

local fields, scores = {}, {}
for i = 5, #ARGV, 2 do
  local field = gateway .. ' ' .. ARGV[i]
  fields[i - 4], fields[i - 3] = field, ARGV[i + 1]
  scores[i - 4], scores[i - 3] = now_ms, field
end

redis.call('HSET', rankings, gateway, ARGV[4])
redis.call('HSET', records, unpack(fields))
local added = redis.call('ZADD', written, unpack(scores))
for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, lifetime_ms) end

local excess = math.min(added, redis.call('ZCARD', written) - most_records)
if excess > 0 then
  redis.call('HDEL', records, unpack(redis.call('ZRANGE', written, 0, excess - 1)))
  redis.call('ZREMRANGEBYRANK', written, 0, excess - 1)
end
return added
