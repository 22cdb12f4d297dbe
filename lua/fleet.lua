-- One gateway's turn in the exchange about one upstream: it leaves its report, and its plan if it leads, and takes
-- the others'. The first gateway to find the lead vacant takes it.
--
-- KEYS[1]  a hash: `leader`, `plan`, and for each gateway `@ID` = "EXPIRY_MS REPORT"
-- ARGV     the gateway's id, its report (empty to leave the fleet), its plan, how long a report lives in ms
-- Returns  1 if it leads or else 0, the plan or an empty string, then each other gateway's report

local key, me, report, plan, lifeMs = KEYS[1], '@' .. ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
if report == '' then
  redis.call('HDEL', key, me)
  return { 0, '' }
end

local time = redis.call('TIME')
local nowMs = time[1] * 1000 + math.floor(time[2] / 1000)
local reply, live, leader = { 0, '' }, {}, nil
local fields = redis.call('HGETALL', key)
for i = 1, #fields, 2 do
  local name, value = fields[i], fields[i + 1]
  if name == 'leader' then
    leader = value
  elseif name == 'plan' then
    reply[2] = value
  elseif name ~= me then
    local expiryMs, peerReport = string.match(value, '^(%d+) (.*)$')
    if expiryMs and tonumber(expiryMs) > nowMs then
      live[name] = true
      reply[#reply + 1] = peerReport
    else
      redis.call('HDEL', key, name)
    end
  end
end

redis.call('HSET', key, me, string.format('%.0f %s', nowMs + lifeMs, report))
if leader == me then
  redis.call('HSET', key, 'plan', plan)
  reply[1] = 1
elseif not live[leader or ''] then
  -- The old plan stays for one more turn, so that the new leader carries on from it.
  redis.call('HSET', key, 'leader', me)
  reply[1] = 1
end
redis.call('PEXPIRE', key, 10 * lifeMs)
return reply
