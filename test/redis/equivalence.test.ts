import fc from 'fast-check'
import { expect, test } from 'vitest'
import { MemoryStore } from '../../src/quota/memory-store.ts'
import { RedisStore } from '../../src/redis/quota/quota-store.ts'
import { ALGORITHMS, charge, DAY, HOUR, MINUTE, MONTH, recordingLog, rule, SECOND } from '../support/quota.ts'
import { FUTURE, virtualTimeLinks } from '../support/redis-stores.ts'

const links = await virtualTimeLinks()

const rules = fc
  .record({
    amount: fc.constantFrom(1, 2.5, 3, 7, 600, 999_983, 1e9),
    periodMs: fc.constantFrom(SECOND, 7 * SECOND, MINUTE, HOUR, DAY, 7 * DAY, MONTH, 3 * MONTH),
    burstShare: fc.constantFrom(1, 0.4, 3),
    algorithm: fc.constantFrom(...ALGORITHMS),
    align: fc.constantFrom('clock', 'caller'),
    maxDelayMs: fc.constantFrom(0, SECOND, HOUR),
    shadow: fc.constantFrom(false, false, false, true),
    banMs: fc.constantFrom(undefined, undefined, undefined, 3 * SECOND, 2 * DAY),
  })
  .map(({ amount, periodMs, burstShare, ...changes }) =>
    rule(amount, periodMs, { ...changes, burst: amount * burstShare }),
  )

const zonedRules = fc
  .record({
    amount: fc.constantFrom(3, 7),
    periodMs: fc.constantFrom(DAY, DAY, 7 * DAY, MONTH),
    timeZone: fc.constantFrom(undefined, 'America/Santiago', 'Australia/Lord_Howe', 'Asia/Kathmandu'),
  })
  .map(({ amount, periodMs, timeZone }) => rule(amount, periodMs, { algorithm: 'fixed-window', timeZone }))

/** Costs and waits are shares of a rule's own numbers, so that every scale meets its limits. */
const share = fc.constantFrom(0, 1e-7, 0.1, 1 / 3, 0.4, 0.7, 1)
const index = fc.nat(2)
const request = fc.record({ request: fc.tuple(share, share, share), owner: fc.constantFrom('a', 'a', 'b') })
const wait = fc.record({ wait: fc.constantFrom(1e-9, 0.001, 1 / 7, 0.5, 1, 1.5, 2.2), of: index })
const settle = fc.record({ settle: fc.nat(), factor: fc.constantFrom(0, 0.5, 1, 4) })
const change = fc.record({ change: index, to: rules })
const retune = fc.record({ retune: index, factor: fc.constantFrom(0.5, 3) })
const stepBack = fc.record({ wait: fc.constantFrom(-0.001, -0.6, -2.5), of: index })
const origins = fc.integer({ min: 0, max: 5 * 365 * DAY }).map((ms) => FUTURE + ms)

/** Plays steps on both stores, and calls `refused` with each refusal. */
async function play(originMs, initialRules, steps, refused) {
  const clock = { ms: originMs, readAtMs: originMs, ticks: 0, unixMs: () => clock.ms, after: () => ({ cancel() {} }) }
  // Monotonic time races ahead, so that no refusal is remembered and Lua decides everything.
  clock.nowMs = () => {
    clock.ticks += 1000 + Math.max(0, clock.ms - clock.readAtMs)
    clock.readAtMs = clock.ms
    return clock.ticks
  }
  const memory = new MemoryStore(clock)
  const link = links.link(clock)
  const shared = new RedisStore(link, { clock, log: recordingLog() })
  const limits = initialRules.map((each, at) => ({ ...each, name: `limit${at}` }))
  const open = []

  const ask = async (charges) => {
    const [expected, actual] = [memory.charge(charges), await shared.charge(charges)]
    const seen = ({ kind, balances, delayMs }) => ({ kind, balances, delayMs })
    expect(seen(actual)).toEqual(seen(expected))
    if (expected.kind === 'granted') open.push({ charges, verdicts: [expected, actual] })
    return expected
  }

  for (const step of steps) {
    if ('request' in step) {
      const charges = limits.map((limit, at) =>
        charge(limit, step.request[at] * Math.min(limit.rate.amount, limit.burst), step.owner),
      )
      const verdict = await ask(charges)
      if (verdict.kind === 'exceeded') await refused?.({ verdict, charges, clock, ask })
    } else if ('wait' in step) {
      clock.ms += Math.ceil(step.wait * limits[step.of % limits.length].rate.periodMs)
    } else if ('settle' in step) {
      const [{ charges = [], verdicts = [] } = {}] = open.splice(step.settle % open.length, 1)
      for (const verdict of verdicts) verdict.settle(charges.map(({ cost }) => cost * step.factor))
      await links.settled()
    } else {
      const at = (step.change ?? step.retune) % limits.length
      const { rate, burst, name } = limits[at]
      const retuned = {
        ...limits[at],
        rate: { ...rate, amount: rate.amount * step.factor },
        burst: burst * step.factor,
      }
      limits[at] = step.to ? { ...step.to, name } : retuned
    }
  }
}

const stepsOf = (...rare) =>
  fc.array(fc.oneof({ weight: 8, arbitrary: request }, { weight: 3, arbitrary: wait }, ...rare), {
    minLength: 30,
    maxLength: 60,
  })

test('Lua decides as the memory store does, through settlements and changed rules', async () => {
  const property = fc.asyncProperty(
    origins,
    fc.array(rules, { minLength: 1, maxLength: 3 }),
    stepsOf(settle, settle, change, retune),
    (...args) => play(...args),
  )
  await fc.assert(property, { seed: 1, numRuns: 150 })
})

test('and when rules change often, and change back', async () => {
  const property = fc.asyncProperty(
    origins,
    fc.array(rules, { minLength: 3, maxLength: 3 }),
    stepsOf(settle, change, change, change, retune),
    (origin, few, steps) =>
      play(
        origin,
        [few[0]],
        steps.map((step) => (step.to ? { ...step, to: few[step.change] } : step)),
      ),
  )
  await fc.assert(property, { seed: 4, numRuns: 100 })
})

test('and in time zones, also when they change', async () => {
  const rezone = fc.record({ change: index, to: zonedRules })
  const property = fc.asyncProperty(
    origins,
    zonedRules,
    stepsOf(settle, rezone, rezone, change, retune),
    (origin, only, steps) => play(origin, [only], steps),
  )
  await fc.assert(property, { seed: 6, numRuns: 80 })
})

test('and on a clock that steps back', async () => {
  // Each store drops full counters when it suits it, and a step back would revive one that is still there.
  const touchBoth = (steps) =>
    steps.flatMap((step) => (step.wait < 0 ? [...['a', 'b'].map((owner) => ({ request: [0], owner })), step] : step))
  const property = fc.asyncProperty(origins, rules, stepsOf(stepBack, settle), (origin, only, steps) =>
    play(origin, [only], touchBoth(steps)),
  )
  await fc.assert(property, { seed: 2, numRuns: 80 })
})

test('a retry fails a millisecond before the advertised wait, and passes at it', async () => {
  let retries = 0
  const retry = async ({ verdict, charges, clock, ask }) => {
    retries++
    const waitMs = Math.max(...verdict.balances.map((balance, at) => (charges[at].rule.shadow ? 0 : balance.waitMs)))
    clock.ms += waitMs - 1
    // An early retry may start another ban.
    if (!charges.some(({ rule }) => rule.banMs)) expect((await ask(charges)).kind).toBe('exceeded')
    clock.ms += 1
    expect((await ask(charges)).kind).toBe('granted')
  }
  const property = fc.asyncProperty(
    origins,
    fc.array(rules, { minLength: 1, maxLength: 3 }),
    stepsOf(settle, retune),
    (...args) => play(...args, retry),
  )
  await fc.assert(property, { seed: 3, numRuns: 80 })
  expect(retries).toBeGreaterThan(500)
})
