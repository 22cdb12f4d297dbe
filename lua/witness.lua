-- Returns a value that stays the same for as long as Redis keeps its data, the time in ms, and the latest resets.
-- KEYS  the value's key; the list of resets
-- ARGV  the value to start with; its lifetime in ms; the time that the last call returned

local time = redis.call('TIME')
local value = redis.call('GET', KEYS[1]) or ARGV[1]
redis.call('SET', KEYS[1], value, 'PX', ARGV[2])
return { value, time[1] * 1000 + math.floor(time[2] / 1000), redis.call('ZRANGEBYSCORE', KEYS[2], ARGV[3], '+inf') }
