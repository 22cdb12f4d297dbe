-- Applies one batch of quota operations, on Redis's clock.
-- The arithmetic is that of src/quota, operation for operation; src/redis/quota/quota-wire.ts has the layout of ARGV[1].
--
-- KEYS     for each item, its group's hash, then its set of leases if it bounds concurrency
-- ARGV     the operations; this gateway's id; a lease's lifetime in ms
-- Returns  the time and whether a lost counter was put back, then for each charged or reported item: why it did not
--          fit, its state, the requests in flight, the unsettled units

local call, pack, unpack = redis.call, struct.pack, struct.unpack
local floor, ceil, max, min = math.floor, math.ceil, math.max, math.min

local CHARGE, SETTLE, REPORT, RENEW, RELEASE, ANSWER = 1, 2, 3, 4, 5, 6
local SHADOW, LIMITS_FAILURES, HAS_KNOWN, HAS_ZONE = 1, 2, 4, 8
local FITS, OVER_RATE, OVER_CONCURRENT = 0, 1, 2
local TOKEN_BUCKET, LEAKY_BUCKET, CALLER_WINDOW, CLOCK_WINDOW, CALENDAR_WINDOW, SLIDING_WINDOW = 1, 2, 3, 4, 5, 6
local DAY_MS = 86400000
local WEEK_MS, FIRST_MONDAY_MS = 7 * DAY_MS, 4 * DAY_MS
local MAX_LIFETIME_MS = 36500 * DAY_MS
local LONG_MS = 3600000
local UNSETTLED_SPAN_MS = 30000
-- Long enough for every gateway to reconnect after an outage.
local ARREARS_MS = 60000
local VALUE_BYTES, KNOWN_BYTES = 61, 49
-- The fields beside the counters. No limit's name has these characters.
local FORMER, UNSETTLED, ARREARS, BORN = '~', { [0] = '?0', '?1' }, '?a', '#'

local time = call('TIME')
local now = time[1] * 1000 + floor(time[2] / 1000)

-- Redis 7.2.0 to 7.2.4 would pass a round number on in exponent form, which a command that needs an integer refuses.
local function expire_at(key, ms)
  call('PEXPIREAT', key, string.format('%.0f', ms))
end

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
  if shape.zone then
    -- Redis knows no time zones, so the gateway sends the boundaries of three windows around its idea of now.
    local boundaries = { unpack('<dddd', shape.zone) }
    for i = 1, 3 do
      if boundaries[i] <= now and now < boundaries[i + 1] then return 0, boundaries[i + 1], boundaries[i] end
    end
  end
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

local function is_same_window(a, b)
  return a.kind == b.kind and a.kind > LEAKY_BUCKET and a.period == b.period
end

local function carry(old, shape, used, mark, start)
  if old == shape then return used, mark, start end
  local spent = used_now(old, used, mark, start)
  if spent == 0 then return fresh(shape) end
  if is_same_window(old, shape) then return used, mark, start end
  if old.kind == shape.kind and shape.kind <= LEAKY_BUCKET then
    spent = min(spent, used_now(shape, used, mark, start))
    return min(spent, shape.size + max(0, spent - old.size)), now, start
  end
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

-- A former rule is a table of its shape, its state and until when it counts.
local function recall(former, shape)
  local used, mark, start = carry(former.shape, shape, former.used, former.mark, former.start)
  local most = min(former.shape.size, shape.size)
  if used_now(shape, used, mark, start) > most then return most, select(2, fresh(shape)) end
  return used, mark, start
end

local function knows_more(former, other, other_spent)
  local shape = former.shape
  if shape.period ~= other.period then return shape.period > other.period end
  return min(used_now(shape, former.used, former.mark, former.start), shape.size) > other_spent
end

local function change_rule(old, shape, old_used, old_mark, old_start, former)
  local used, mark, start = carry(old, shape, old_used, old_mark, old_start)
  if former and shape.period >= former.shape.period then
    local u, m, s = recall(former, shape)
    if used_now(shape, u, m, s) >= used_now(shape, used, mark, start) then used, mark, start = u, m, s end
  end
  local spent = used_now(old, old_used, old_mark, old_start)
  if spent > 0 and not is_same_window(old, shape) and not (former and knows_more(former, old, spent)) then
    local kept_until = full_at(old, old_used, old_mark, old_start)
    former = { shape = old, used = old_used, mark = old_mark, start = old_start, kept_until = kept_until }
  end
  return used, mark, start, former
end

-- With no `charged_at`, the units count in the present.
local function add_to_former(former, units, charged_at)
  former.used, former.mark, former.start =
    add(former.shape, former.used, former.mark, former.start, units, charged_at or max(now, former.start))
end

local shapes = {}
local function shape_of(bytes, zone)
  local name = zone and bytes .. zone or bytes
  local shape = shapes[name]
  if not shape then
    local kind, amount, period, size, concurrent = unpack('<BdddI4', bytes)
    local long = period >= LONG_MS or size * period >= LONG_MS * amount
    shape = {
      bytes = bytes, kind = kind, amount = amount, period = period, size = size, concurrent = concurrent, long = long,
      zone = zone,
    }
    shapes[name] = shape
  end
  return shape
end

-- A note is one number, stored as the start of a counter with nothing used, so that it is pruned and never listed.
local function read_note(key, field)
  local stored = call('HGET', key, field)
  if not stored or #stored ~= VALUE_BYTES then return nil end
  local number, kept_until = unpack('<dd', stored, VALUE_BYTES - 15)
  return kept_until > now and number or nil
end

local function write_note(key, field, number, kept_until)
  call('HSET', key, field, pack('<BdddI4dddd', 0, 1, 1, 0, 0, 0, 0, number, kept_until))
end

-- Unsettled units are noted by the span in which they were charged, and count until the next span ends. Those of a
-- crashed gateway therefore lapse, however busy the counter is.
local function add_unsettled(key, field, units, charged_at)
  local span = floor(charged_at / UNSETTLED_SPAN_MS)
  local name, kept_until = field .. UNSETTLED[span % 2], (span + 2) * UNSETTLED_SPAN_MS
  if kept_until <= now then return end
  local total = (read_note(key, name) or 0) + units
  if total > 0 then write_note(key, name, total, kept_until) else call('HDEL', key, name) end
end

local function count_unsettled(key, field)
  return (read_note(key, field .. UNSETTLED[0]) or 0) + (read_note(key, field .. UNSETTLED[1]) or 0)
end

local function load_former(key, field)
  local stored = call('HGET', key, field .. FORMER)
  if not stored or #stored ~= VALUE_BYTES then return nil end
  local bytes, used, mark, start, kept_until = unpack('<c29dddd', stored)
  if kept_until <= now then return nil end
  local shape = shape_of(bytes)
  used, mark, start = roll(shape, used, mark, start)
  return { shape = shape, used = used, mark = mark, start = start, kept_until = kept_until }
end

-- Returns the counter's shape and state now, what was stored, until when that is kept, and its former rule.
-- The end of a request may come from an older policy, so it leaves the stored shape alone.
local function load(key, field, shape, keep_shape)
  local stored = call('HGET', key, field)
  if not stored or #stored ~= VALUE_BYTES then
    local used, mark, start = fresh(shape)
    return shape, used, mark, start, false, 0
  end
  local bytes, used, mark, start, kept_until = unpack('<c29dddd', stored)
  local old = shape_of(bytes)
  if shape.zone and is_same_window(old, shape) then old = shape_of(bytes, shape.zone) end
  used, mark, start = roll(old, used, mark, start)
  local former = kept_until % 1000 ~= 0 and load_former(key, field)
  if old ~= shape then
    if keep_shape and (former or used_now(old, used, mark, start) > 0) then
      shape = old
    else
      used, mark, start, former = change_rule(old, shape, used, mark, start, former)
    end
  end
  return shape, used, mark, start, stored, kept_until, former
end

-- A hash's fields do not expire by themselves. Checking three for each one added keeps the dead a minority.
local function prune(key)
  local sample = call('HRANDFIELD', key, 3, 'WITHVALUES')
  for i = 1, #sample, 2 do
    local value = sample[i + 1]
    if #value ~= VALUE_BYTES or unpack('<d', value, VALUE_BYTES - 7) <= now then call('HDEL', key, sample[i]) end
  end
end

-- A hash with a long quota notes since when it has been whole. The note also keeps it alive when refunds empty it.
local function note_birth(key, born)
  if not read_note(key, BORN) then write_note(key, BORN, born, now + MAX_LIFETIME_MS) end
end

local function save(key, field, shape, used, mark, start, stored, kept_until, former, leased_until)
  -- A counter with leases stays listed while they last, so that an operator can find them.
  if shape.concurrent > 0 then leased_until = max(leased_until, kept_until - kept_until % 1000) end
  local keep_until = max(full_at(shape, used, mark, start), leased_until, former and former.kept_until or 0)
  if keep_until <= now then
    if stored and shape.long then note_birth(key, 0) end
    if stored then call('HDEL', key, field) end
    return
  end
  -- Whole seconds let most charges leave the expiry alone. One millisecond more says that there is a former rule.
  keep_until = ceil(min(keep_until, now + MAX_LIFETIME_MS) / 1000) * 1000
  if former then
    keep_until = keep_until + 1
    local value = pack('<c29dddd', former.shape.bytes, former.used, former.mark, former.start, former.kept_until)
    call('HSET', key, field .. FORMER, value)
  end
  local value = pack('<c29dddd', shape.bytes, used, mark, start, keep_until)
  if value == stored then return end
  call('HSET', key, field, value)
  if keep_until <= kept_until then return end
  local lifetime = call('PTTL', key)
  if now + lifetime < keep_until then expire_at(key, keep_until) end
  if stored then return end
  if shape.long then note_birth(key, now) end
  if lifetime >= 0 then prune(key) end
end

local input, gateway, lease_end = ARGV[1], ARGV[2], now + ARGV[3]
local position, next_key = 1, 1
local reply, replied, restored = { '' }, 1, 0

-- Brings a long quota up to what a gateway knows of it, which is at `known` in the input. A counter may rightly be
-- lower than that, after a refund or a reset. It was lost only if its hash is gone, or newer than the gateway's news.
local function catch_up(key, field, given, known, shape, used, mark, start, stored, former)
  local u, m, s, seen_at, owed, unsure, after_outage = unpack('<ddddddB', input, known)
  local is_routine = owed == 0 and after_outage == 0
  -- The usual case, with no arithmetic: the gateway knows this very state, or an earlier one.
  if is_routine and u <= used and m <= mark and s == start and given == shape then return used, mark, start end
  u, m, s = carry(given, shape, roll(given, u, m, s))
  local spent, known_spent = used_now(shape, used, mark, start), used_now(shape, u, m, s)
  if known_spent == 0 or (is_routine and known_spent <= spent) then return used, mark, start end
  -- What has since come back is not owed, and an outage puts nobody in debt.
  owed = max(0, min(owed, known_spent, shape.size - spent))

  local born = read_note(key, BORN)
  if born and born > seen_at or not (born or stored) then
    -- What was lost is put back once, however many gateways know it, and their arrears come on top.
    local arrears = read_note(key, field .. ARREARS) or 0
    if owed > 0 then write_note(key, field .. ARREARS, arrears + owed, now + ARREARS_MS) end
    -- The note may hold this gateway's own, from a call that got no answer.
    local others = after_outage * max(0, min(arrears - unsure, shape.size - known_spent))
    if known_spent + others > spent + owed then
      restored = 1
      return add(shape, u, m, s, others, max(now, s))
    end
  end
  -- Calls that got no answer are charged only as far as the counter shows that they did not run.
  local units = owed + max(0, min(known_spent - spent - owed, unsure))
  if former then add_to_former(former, units) end
  return add(shape, used, mark, start, units, max(now, start))
end

local function hold(leases, lease)
  call('ZADD', leases, lease_end, gateway .. lease)
  expire_at(leases, lease_end)
  return lease_end
end

local function read_item()
  local bytes, flags, operand, units, lease, field, zone
  bytes, flags, operand, units, lease, field, position = unpack('<c29Bddc8s', input, position)
  if flags >= HAS_ZONE then
    zone, position = unpack('c32', input, position)
    flags = flags - HAS_ZONE
  end
  local shape, key, leases, known = shape_of(bytes, zone), KEYS[next_key], false, false
  next_key = next_key + 1
  if shape.concurrent > 0 then leases, next_key = KEYS[next_key], next_key + 1 end
  if flags >= HAS_KNOWN then known, position, flags = position, position + KNOWN_BYTES, flags - HAS_KNOWN end
  return key, field, shape, operand, units, leases, lease, known, flags
end

-- Judges the next `count` items on the way down the recursion, and charges all or none on the way back.
local function charge(count, refused)
  if count == 0 then return refused end
  local key, field, shape, need, units, leases, lease, known, flags = read_item()
  local shadow, limits_failures = flags % 2 == SHADOW, flags >= LIMITS_FAILURES
  local _, used, mark, start, stored, kept_until, former = load(key, field, shape, false)
  if known then used, mark, start = catch_up(key, field, shape, known, shape, used, mark, start, stored, former) end
  local outcome, in_flight, unsettled, leased_until = FITS, 0, 0, 0
  if leases then
    call('ZREMRANGEBYSCORE', leases, '-inf', now)
    in_flight = call('ZCARD', leases)
    if in_flight >= shape.concurrent then outcome = OVER_CONCURRENT end
  end
  if need > 0 and used_now(shape, used, mark, start) > shape.size - need then
    outcome = OVER_RATE
    if limits_failures then unsettled = count_unsettled(key, field) end
  end
  replied = replied + 1
  reply[replied] = pack('<Bddddd', outcome, used, mark, start, in_flight, unsettled)

  refused = charge(count - 1, refused or (outcome ~= FITS and not shadow))
  local granted = outcome == FITS and not refused
  if granted then
    used, mark, start = add(shape, used, mark, start, units, max(now, start))
    if former then add_to_former(former, units) end
    if leases then leased_until = hold(leases, lease) end
  end
  -- A changed rule or a stepped clock is saved even after a refusal.
  save(key, field, shape, used, mark, start, stored, kept_until, former, leased_until)
  -- After the counter, which gives the hash its expiry.
  if granted and limits_failures then add_unsettled(key, field, units, now) end
  return refused
end

local function update(verb)
  local key, field, given, charged_at, units, leases, lease, known = read_item()
  if verb == RELEASE then return call('ZREM', leases, gateway .. lease) end
  if verb == ANSWER then return add_unsettled(key, field, -units, charged_at) end
  local shape, used, mark, start, stored, kept_until, former = load(key, field, given, verb ~= REPORT)
  if verb == RENEW then
    return save(key, field, shape, used, mark, start, stored, kept_until, former, hold(leases, lease))
  end
  if verb == SETTLE and units > 0 then charged_at = nil end
  used, mark, start = add(shape, used, mark, start, units, charged_at or max(now, start))
  if former then add_to_former(former, units, charged_at) end
  if known then used, mark, start = catch_up(key, field, given, known, shape, used, mark, start, stored, former) end
  save(key, field, shape, used, mark, start, stored, kept_until, former, 0)
  if verb == REPORT then
    replied = replied + 1
    reply[replied] = pack('<Bddddd', FITS, used, mark, start, 0, 0)
  end
end

while position <= #input do
  local verb, count
  verb, count, position = unpack('<BH', input, position)
  if verb == CHARGE then charge(count, false) else update(verb) end
end
reply[1] = pack('<dB', now, restored)
return table.concat(reply)
