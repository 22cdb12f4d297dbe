-- Returns what the other gateways stored in a hash keyed by gateway or, given a caller, their records of that caller.
-- KEYS: the hash keyed by gateway, then with a caller the hash of records by "GATEWAY CALLER".
-- ARGV: the id of the gateway that asks, then perhaps a caller.
local asker, caller = ARGV[1], ARGV[2]

local found = {}
for _, gateway in ipairs(redis.call('HKEYS', KEYS[1])) do
  if gateway ~= asker then
    local value
    if caller then
      value = redis.call('HGET', KEYS[2], gateway .. ' ' .. caller)
    else
      value = redis.call('HGET', KEYS[1], gateway)
    end
    if value then found[#found + 1] = value end
  end
end
return found
