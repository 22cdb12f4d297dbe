-- One gateway's turn in the exchange about one upstream. A follower leaves its report and takes its grants. The leader
-- leaves each gateway's grants and takes all reports. The first gateway to find the lead vacant takes it.
--
-- KEYS     the leader's id (string), the reports that it has yet to read (list), each gateway's unread grants (hash)
-- ARGV     the gateway's id, how long a silent gateway lasts in ms (0 to give up the lead), its report or '', then
--          pairs of a gateway's id and its grants, one a line
-- Returns  1 and the reports if it leads, or else 0 and its grants

local leader, reports, grants = KEYS[1], KEYS[2], KEYS[3]
local me, lifeMs, report = ARGV[1], ARGV[2], ARGV[3]
-- A gateway that has stopped reading does not make its mail grow for ever.
local MAX_UNREAD_BYTES = 1000000

local current = redis.call('GET', leader)
if lifeMs == '0' then
  if current == me then redis.call('DEL', leader) end
  redis.call('HDEL', grants, me)
  return { 0 }
end

if current and current ~= me then
  if report ~= '' then
    redis.call('RPUSH', reports, report)
    redis.call('PEXPIRE', reports, lifeMs)
  end
  local mine = redis.call('HGET', grants, me)
  redis.call('HDEL', grants, me)
  return { 0, mine or nil }
end

redis.call('SET', leader, me, 'PX', lifeMs)
-- What was left for gateways that have gone is dropped whenever the lead changes hands or the fleet goes idle.
if not current then redis.call('DEL', grants) end
for i = 4, #ARGV, 2 do
  local unread = redis.call('HGET', grants, ARGV[i])
  local kept = unread and #unread < MAX_UNREAD_BYTES and unread .. '\n' or ''
  redis.call('HSET', grants, ARGV[i], kept .. ARGV[i + 1])
end
if #ARGV > 3 then redis.call('PEXPIRE', grants, lifeMs) end
local reply = redis.call('LRANGE', reports, 0, -1)
redis.call('DEL', reports)
table.insert(reply, 1, 1)
return reply
