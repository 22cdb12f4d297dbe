-- Returns what the other gateways stored in a hash keyed by gateway: a list of the live ones' values, and a list of
-- {value, when it expired in Unix ms} for those that fell silent without leaving, the earliest first.
-- KEYS: when each gateway expires (sorted set), the hash.
-- ARGV: the id of the gateway that asks.
local time = redis.call('TIME')
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)

local live, silent = {}, {}
local expiries = redis.call('ZRANGE', KEYS[1], 0, -1, 'WITHSCORES')
for index = 1, #expiries, 2 do
  local gateway, expiry_ms = expiries[index], tonumber(expiries[index + 1])
  local value = gateway ~= ARGV[1] and redis.call('HGET', KEYS[2], gateway)
  if value and expiry_ms > now_ms then
    live[#live + 1] = value
  elseif value then
    silent[#silent + 1] = { value, expiry_ms }
  end
end
return { live, silent }
