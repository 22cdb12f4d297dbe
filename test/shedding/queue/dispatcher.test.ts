import fc from 'fast-check'
import { expect, test } from 'vitest'
import { PRIORITIES } from '../../../src/policy/priority.ts'
import { PACING } from '../../../src/shedding/tuning.ts'
import { VirtualClock } from '../../../src/virtual-clock.ts'
import { ask, fixed, offer, policyOf, sheddingFor, workOf } from '../support.ts'

const OUTCOMES = ['answered', 'unreachable', 'rejected', 'failed', 'timeout', 'abandoned', 'unmeasured']

test('whatever happens, each request is answered once, the maximum holds, and every slot comes back', () => {
  const action = fc.oneof(
    fc.record({ arrive: fc.constantFrom(...PRIORITIES), caller: fc.nat(3), atOnce: fc.boolean(), count: fc.nat(12) }),
    fc.record({ release: fc.nat(), outcome: fc.constantFrom(...OUTCOMES) }),
    fc.record({ cancel: fc.nat() }),
    fc.record({ waitMs: fc.nat(700) }),
  )
  const bounds = fc.constantFrom({ min: 1, max: 1 }, { min: 2, max: 5 }, { min: 1, max: Infinity })
  fc.assert(
    fc.property(bounds, fc.array(action, { maxLength: 120, size: 'max' }), (concurrency, actions) => {
      const { shedding, clock } = sheddingFor({ default: { concurrency, timeoutMs: 500 } })
      const requests = []
      const permits = []
      const running = new Set()
      const release = (permit, outcome) => {
        running.delete(permit)
        permit?.release(outcome)
      }
      const arrive = ({ arrive: priority, caller, atOnce }) => {
        const request = { answers: 0 }
        requests.push(request)
        request.first = ask(shedding, workOf(priority, { caller: `${caller}` }), (answer) => {
          request.answers++
          if (answer.kind !== 'permit') return
          permits.push(answer)
          expect(running.add(answer).size).toBeLessThanOrEqual(concurrency.max)
          if (atOnce) release(answer, 'unmeasured')
        })
      }
      for (const step of actions) {
        for (let index = 0; index < step.count; index++) arrive(step)
        if (step.outcome) release(permits[step.release % permits.length], step.outcome)
        if (step.waitMs) clock.advance(step.waitMs)
        const leaving = requests[step.cancel % requests.length]
        if (leaving?.answers === 0) {
          leaving.first.cancel()
          leaving.answers++
        }
      }
      for (const permit of permits) release(permit, 'answered')
      clock.advance(70_000)
      for (const permit of permits) release(permit, 'answered')

      expect(requests.filter((request) => request.answers !== 1)).toEqual([])
      expect(shedding.loads()[0]).toMatchObject({ inFlight: 0, queued: 0 })
      expect(shedding.loads()[0].limit).toBeGreaterThanOrEqual(concurrency.min)
    }),
    { seed: 1, numRuns: 150 },
  )
})

test('a freed slot goes to the highest class, however long the others have waited', () => {
  const { shedding } = sheddingFor({ default: fixed(1) })
  const first = shedding.acquire(workOf(), () => {})
  const order = []
  for (const priority of PRIORITIES.toReversed()) {
    ask(shedding, workOf(priority), (permit) => {
      order.push(priority)
      permit.release('answered')
    })
  }
  first.release('answered')
  expect(order).toEqual(PRIORITIES)
})

test('an abandoned call keeps its slot for as long as the upstream would work on it', () => {
  const world = sheddingFor({ default: fixed(1) })
  const { shedding, clock } = world
  const warmUp = shedding.acquire(workOf(), () => {})
  clock.advance(200)
  warmUp.release('answered')
  clock.advance(100)

  shedding.acquire(workOf(), () => {}).release('abandoned')
  clock.advance(200)
  expect(shedding.loads()[0].inFlight).toBe(1)
  clock.advance(1000)
  expect(shedding.loads()[0].inFlight).toBe(0)
})

test('an upstream that is full takes nothing from another', () => {
  const world = sheddingFor({ default: {}, reports: { ...fixed(2), timeoutMs: 500 } })
  const work = (index) => (index === 0 ? workOf('bulk') : workOf('critical', { upstream: 'reports' }))
  const answers = offer(world, { seconds: 5, perTick: 5, latencyMs: 100, work })
  const shedAt = new Set(answers.filter(({ answer }) => answer.kind === 'shed').map(({ upstream }) => upstream.name))
  expect([...shedAt]).toEqual(['reports'])
  expect(world.shedding.loads().map(({ limit }) => limit)).toEqual([Infinity, 2])
})

test('a reload keeps the calls in flight and the baselines, and applies new bounds at once', () => {
  const world = sheddingFor({ default: fixed(10) })
  offer(world, { seconds: 2, perTick: 2, latencyMs: 100, work: () => workOf() })
  expect(world.shedding.loads()[0].inFlight).toBe(10)

  world.shedding.configure(policyOf({ default: fixed(12) }))
  const load = world.shedding.loads()[0]
  expect(load).toMatchObject({ limit: 12, inFlight: 12 })
  expect(load.unloadedMs.get('item')).toBeCloseTo(100, -1)
})

test('a process that was suspended does not take the pause for the upstream’s latency', () => {
  const clock = new VirtualClock()
  let pausedMs = 0
  const pausable = {
    nowMs: () => clock.nowMs() + pausedMs,
    unixMs: () => clock.unixMs() + pausedMs,
    after: (delayMs, run) => clock.after(delayMs, run),
  }
  const { shedding } = sheddingFor({ default: {} }, pausable)
  for (let call = 0; call < 120; call++) {
    const permit = shedding.acquire(workOf(), () => {})
    if (call === 100) pausedMs = 300_000
    clock.advance(50)
    permit.release('answered')
  }
  expect(shedding.loads()[0].unloadedMs.get('item')).toBeLessThan(55)
})

test('requests for an upstream that a reload removed still get an answer', () => {
  const { shedding, clock } = sheddingFor({ default: {}, old: { ...fixed(1), timeoutMs: 500 } })
  const kinds = []
  const send = () => ask(shedding, workOf('bulk', { upstream: 'old' }), (answer) => kinds.push(answer.kind))
  send()
  send()
  shedding.configure(policyOf({ default: {} }))
  clock.advance(1000)
  send()
  expect(kinds).toEqual(['permit', 'shed', 'permit'])
})

test('a stream gives up its adaptive slot at the first byte, and counts towards the maximum to its end', () => {
  const { shedding, clock } = sheddingFor({ default: { concurrency: { min: 1, max: 40 } } })
  const streams = []
  for (let each = 0; each < 41; each++) ask(shedding, workOf(), (permit) => streams.push(permit))
  expect(streams).toHaveLength(PACING.firstLimit)
  clock.advance(20)
  for (const stream of streams) stream.firstByte()
  expect(streams).toHaveLength(40)

  clock.advance(2000)
  expect(shedding.status(false)[0].bottlenecks).toMatchObject([{ inFlight: 0 }])
  expect(shedding.loads()[0]).toMatchObject({ inFlight: 40, queued: 1 })
  streams[0].release('answered')
  expect(streams).toHaveLength(41)
})

test('a stream is timed to its first byte', () => {
  const { shedding, clock } = sheddingFor({ default: {} })
  for (let each = 0; each < 20; each++) {
    const stream = shedding.acquire(workOf(), () => {})
    clock.advance(30)
    stream.firstByte()
    clock.advance(2000)
    stream.release('answered')
  }
  expect(shedding.status(true)[0].bottlenecks[0].routes[0].unloadedMs).toBeCloseTo(30, -1)
})

test('a call that hangs gives up its slot, and still counts towards the maximum', () => {
  const world = sheddingFor({ default: {} })
  offer(world, { seconds: 2, perTick: 1, latencyMs: 20, work: () => workOf() })
  world.shedding.acquire(workOf(), () => {})
  world.clock.advance(2000)
  expect(world.shedding.status(false)[0].bottlenecks).toMatchObject([{ inFlight: 0 }])
  expect(world.shedding.loads()[0].inFlight).toBe(1)
})

test('once clients give up in a queue that grows, a free slot goes to the newest request', () => {
  const { shedding, clock } = sheddingFor({ default: fixed(1) })
  const waitsMs = []
  for (let index = 0; index < 800; index++) {
    const sinceMs = clock.nowMs()
    const ticket = ask(shedding, workOf(), (answer) => {
      if (answer.kind !== 'permit') return
      waitsMs.push(clock.nowMs() - sinceMs)
      clock.after(13, () => answer.release('answered'))
    })
    if (ticket.kind === 'ticket') clock.after(1000, ticket.cancel)
    clock.advance(10)
  }
  const afterLong = waitsMs.slice(waitsMs.findIndex((waitMs) => waitMs > 900))
  expect(afterLong.find((waitMs) => waitMs < 900)).toBeLessThan(13)
})
