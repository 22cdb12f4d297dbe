-- Returns a value that stays the same for as long as Redis keeps its data.
-- KEYS[1] holds it; ARGV is the value to start with, and the key's lifetime in ms.

local value = redis.call('GET', KEYS[1]) or ARGV[1]
redis.call('SET', KEYS[1], value, 'PX', ARGV[2])
return value
