-- Applies one batch of quota operations, on Redis's clock.
-- The arithmetic is that of src/quota, operation for operation; src/redis/quota-wire.ts has the layout of ARGV[1].
--
-- KEYS     for each item, its group's hash, then its set of leases if it bounds concurrency
-- ARGV     the operations; this gateway's id; a lease's lifetime in ms
-- Returns  the time, then for each charged or reported item: why it did not fit, its state, the requests in flight

local call, pack, unpack = redis.call, struct.pack, struct.unpack
local floor, ceil, max, min = math.floor, math.ceil, math.max, math.min

local CHARGE, SETTLE, REPORT, RENEW, RELEASE = 1, 2, 3, 4, 5
local FITS, OVER_RATE, OVER_CONCURRENT = 0, 1, 2
local TOKEN_BUCKET, LEAKY_BUCKET, CALLER_WINDOW, CLOCK_WINDOW, CALENDAR_WINDOW, SLIDING_WINDOW = 1, 2, 3, 4, 5, 6
local DAY_MS = 86400000
local WEEK_MS, FIRST_MONDAY_MS = 7 * DAY_MS, 4 * DAY_MS
local MAX_LIFETIME_MS = 36500 * DAY_MS
local VALUE_BYTES = 61

local time = call('TIME')
local now = time[1] * 1000 + floor(time[2] / 1000)

local function earned(elapsed, amount, period)
  return floor(elapsed * amount / period)
end

-- Months count from January 1970. Starting the year in March puts the leap day last.
local function month_start(month)
  local year, since_march = 1970 + floor((month - 2) / 12), (month - 2) % 12
  local leap_days = floor(year / 4) - floor(year / 100) + floor(year / 400)
  return (365 * year + leap_days + floor((153 * since_march + 2) / 5) - 719468) * DAY_MS
end

-- A state is three values: used, mark, start.
local function fresh(shape)
  local kind, period = shape.kind, shape.period
  if kind <= LEAKY_BUCKET then return 0, now, now end
  if kind == CALENDAR_WINDOW then
    local month = floor(now / (30.436875 * DAY_MS)) + 1
    while month_start(month) > now do month = month - 1 end
    local months = period / (30 * DAY_MS)
    local first = month - month % months
    return 0, month_start(first + months), month_start(first)
  end
  local origin = kind == CLOCK_WINDOW and period % WEEK_MS == 0 and FIRST_MONDAY_MS or 0
  local start = kind == CALLER_WINDOW and now or origin + floor((now - origin) / period) * period
  return 0, kind == SLIDING_WINDOW and 0 or start + period, start
end

local function used_now(shape, used, mark, start)
  if shape.kind <= LEAKY_BUCKET then return max(0, used - earned(now - mark, shape.amount, shape.period)) end
  if shape.kind == SLIDING_WINDOW then return used + (mark - earned(max(0, now - start), mark, shape.period)) end
  return used
end

local function roll(shape, used, mark, start)
  local period = shape.period
  if shape.kind <= LEAKY_BUCKET then
    if now < mark then mark, start = now, min(start, now) end
    if used_now(shape, used, mark, start) == 0 then return fresh(shape) end
  elseif shape.kind == SLIDING_WINDOW then
    if used + mark == 0 or now >= start + 2 * period then return fresh(shape) end
    if now >= start + period then return 0, used, start + period end
    if now < start - period then return used, mark, select(3, fresh(shape)) end
  else
    if used == 0 or now >= mark then return fresh(shape) end
    if now < start - period then return used, select(2, fresh(shape)) end
  end
  return used, mark, start
end

local function carry(old, shape, used, mark, start)
  local spent = used_now(old, used, mark, start)
  if spent == 0 then return fresh(shape) end
  if old.kind == shape.kind and shape.kind <= LEAKY_BUCKET then
    spent = min(spent, used_now(shape, used, mark, start))
    if shape.kind == TOKEN_BUCKET then spent = max(0, shape.size - (old.size - spent)) end
    return spent, now, start
  end
  if old.kind == shape.kind and old.period == shape.period then return used, mark, start end
  return min(spent, shape.size), select(2, fresh(shape))
end

local function add(shape, used, mark, start, units, charged_at)
  if units == 0 then return used, mark, start end
  if shape.kind <= LEAKY_BUCKET then
    if units < 0 and charged_at < start then return used, mark, start end
    return max(0, used_now(shape, used, mark, start) + units), now, min(start, charged_at)
  end
  if charged_at >= start or (units > 0 and shape.kind == CALLER_WINDOW) then
    return max(0, used + units), mark, min(start, charged_at)
  end
  if shape.kind == SLIDING_WINDOW and charged_at >= start - shape.period then mark = max(0, mark + units) end
  return used, mark, start
end

-- Never earlier than the moment it is full again.
local function full_at(shape, used, mark, start)
  if shape.kind == SLIDING_WINDOW then
    return used > 0 and start + 2 * shape.period or mark > 0 and start + shape.period or 0
  end
  if used == 0 then return 0 end
  return shape.kind <= LEAKY_BUCKET and mark + ceil(used * shape.period / shape.amount) + 1 or mark
end

local shapes = {}
local function shape_of(bytes)
  local shape = shapes[bytes]
  if not shape then
    local kind, amount, period, size, concurrent = unpack('<BdddI4', bytes)
    shape = { bytes = bytes, kind = kind, amount = amount, period = period, size = size, concurrent = concurrent }
    shapes[bytes] = shape
  end
  return shape
end

-- Returns the counter's shape and state now, what was stored, and until when that is kept.
-- The end of a request may come from an older policy, so it leaves the stored shape alone.
local function load(key, field, shape, keep_shape)
  local stored = call('HGET', key, field)
  if not stored or #stored ~= VALUE_BYTES then
    local used, mark, start = fresh(shape)
    return shape, used, mark, start, false, 0
  end
  local bytes, used, mark, start, kept_until = unpack('<c29dddd', stored)
  local old = shape_of(bytes)
  used, mark, start = roll(old, used, mark, start)
  if old ~= shape then
    if keep_shape and used_now(old, used, mark, start) > 0 then
      shape = old
    else
      used, mark, start = carry(old, shape, used, mark, start)
    end
  end
  return shape, used, mark, start, stored, kept_until
end

-- A hash's fields do not expire by themselves. Checking three for each one added keeps the dead a minority.
local function prune(key)
  local sample = call('HRANDFIELD', key, 3, 'WITHVALUES')
  for i = 1, #sample, 2 do
    local value = sample[i + 1]
    if #value ~= VALUE_BYTES or unpack('<d', value, VALUE_BYTES - 7) <= now then call('HDEL', key, sample[i]) end
  end
end

local function save(key, field, shape, used, mark, start, stored, kept_until, leased_until)
  -- A counter with leases stays listed while they last, so that an operator can find them.
  if shape.concurrent > 0 then leased_until = max(leased_until, kept_until) end
  local keep_until = min(max(full_at(shape, used, mark, start), leased_until), now + MAX_LIFETIME_MS)
  if keep_until <= now then
    if stored then call('HDEL', key, field) end
    return
  end
  -- Whole seconds let most charges leave the expiry alone.
  keep_until = ceil(keep_until / 1000) * 1000
  local value = pack('<c29dddd', shape.bytes, used, mark, start, keep_until)
  if value == stored then return end
  call('HSET', key, field, value)
  if keep_until <= kept_until then return end
  local lifetime = call('PTTL', key)
  if now + lifetime < keep_until then call('PEXPIREAT', key, keep_until) end
  if lifetime >= 0 and not stored then prune(key) end
end

local input, gateway, lease_end = ARGV[1], ARGV[2], now + ARGV[3]
local position, next_key = 1, 1
local reply, replied = { pack('<d', now) }, 1

local function hold(leases, lease)
  call('ZADD', leases, lease_end, gateway .. lease)
  call('PEXPIREAT', leases, lease_end)
  return lease_end
end

local function read_item()
  local bytes, shadow, operand, units, lease, field
  bytes, shadow, operand, units, lease, field, position = unpack('<c29Bddc8s', input, position)
  local shape, key, leases = shape_of(bytes), KEYS[next_key], false
  next_key = next_key + 1
  if shape.concurrent > 0 then leases, next_key = KEYS[next_key], next_key + 1 end
  return key, field, shape, operand, units, leases, lease, shadow == 1
end

-- Judges the next `count` items on the way down the recursion, and charges all or none on the way back.
local function charge(count, refused)
  if count == 0 then return refused end
  local key, field, shape, need, units, leases, lease, shadow = read_item()
  local _, used, mark, start, stored, kept_until = load(key, field, shape, false)
  local outcome, in_flight, leased_until = FITS, 0, 0
  if leases then
    call('ZREMRANGEBYSCORE', leases, '-inf', now)
    in_flight = call('ZCARD', leases)
    if in_flight >= shape.concurrent then outcome = OVER_CONCURRENT end
  end
  if need > 0 and used_now(shape, used, mark, start) > shape.size - need then outcome = OVER_RATE end
  replied = replied + 1
  reply[replied] = pack('<Bdddd', outcome, used, mark, start, in_flight)

  refused = charge(count - 1, refused or (outcome ~= FITS and not shadow))
  if outcome == FITS and not refused then
    used, mark, start = add(shape, used, mark, start, units, max(now, start))
    if leases then leased_until = hold(leases, lease) end
  end
  -- A changed rule or a stepped clock is saved even after a refusal.
  save(key, field, shape, used, mark, start, stored, kept_until, leased_until)
  return refused
end

local function update(verb)
  local key, field, given, charged_at, units, leases, lease = read_item()
  if verb == RELEASE then return call('ZREM', leases, gateway .. lease) end
  local shape, used, mark, start, stored, kept_until = load(key, field, given, verb ~= REPORT)
  if verb == RENEW then return save(key, field, shape, used, mark, start, stored, kept_until, hold(leases, lease)) end
  if verb == SETTLE and units > 0 then charged_at = max(now, start) end
  used, mark, start = add(shape, used, mark, start, units, charged_at)
  save(key, field, shape, used, mark, start, stored, kept_until, 0)
  if verb == REPORT then
    replied = replied + 1
    reply[replied] = pack('<Bdddd', FITS, used, mark, start, 0)
  end
end

while position <= #input do
  local verb, count
  verb, count, position = unpack('<BH', input, position)
  if verb == CHARGE then charge(count, false) else update(verb) end
end
return table.concat(reply)
