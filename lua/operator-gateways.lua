-- Returns what the other live gateways stored in a hash keyed by gateway. An idle fleet drops its dead only now and
-- then, so this checks their expiry itself.
-- KEYS: when each gateway expires (sorted set), the hash.
-- ARGV: the id of the gateway that asks.
local time = redis.call('TIME')
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)

local found = {}
for _, gateway in ipairs(redis.call('ZRANGEBYSCORE', KEYS[1], now_ms + 1, '+inf')) do
  local value = gateway ~= ARGV[1] and redis.call('HGET', KEYS[2], gateway)
  if value then found[#found + 1] = value end
end
return found
