import { expect, test } from 'vitest'
import { every } from '../../../src/clock.ts'
import { FLEET, TICK_MS } from '../../../src/shedding/tuning.ts'
import { VirtualClock } from '../../../src/virtual-clock.ts'
import { ask, fixed, sheddingFor, workOf } from '../support.ts'

/** Two gateways on one clock. The first leads, and their messages arrive at once. */
function pair(upstream) {
  const clock = new VirtualClock()
  const gateways = [0, 1].map(() => sheddingFor({ default: upstream }, clock).shedding)
  const [leader, follower] = gateways.flatMap(({ shared }) => [...shared.values()])
  const [reports, grants] = [[], []]
  const posts = { count: 0 }
  const redis = { up: true }
  every(clock, TICK_MS, () => {
    const led = leader.post()
    if (led && redis.up) {
      grants.push(...(led.grants.get(follower.gatewayId) ?? []))
      leader.receive({ leads: true, reports: reports.splice(0) })
    }
    const followed = follower.post()
    if (followed && redis.up) {
      if (followed.report) reports.push(followed.report)
      follower.receive({ leads: false, grants: grants.splice(0) })
    }
    posts.count += [led, followed].filter(Boolean).length
  })
  /** Sends a call of 20 ms every `gapMs`, until it is cancelled. */
  const load = (gateway, caller, gapMs) =>
    every(clock, gapMs, () =>
      ask(gateway, workOf('interactive', { caller }), (answer) => {
        if (answer.kind === 'permit') clock.after(20, () => answer.release('answered'))
      }),
    )
  return { clock, gateways, posts, load, redis }
}

test('a caller who is heavy at one gateway goes last at another, and a visit carries over', () => {
  const {
    clock,
    gateways: [here, there],
    load,
  } = pair(fixed(4))
  load(here, 'local', 5)
  load(there, 'heavy', 5)
  clock.advance(3000)
  ask(there, workOf('interactive', { caller: 'visitor' }), (permit) => permit.release('answered'))
  clock.advance(500)

  const served = []
  for (const caller of ['heavy', 'newcomer', 'visitor']) {
    ask(here, workOf('interactive', { caller }), (answer) => {
      if (answer.kind !== 'permit') return
      served.push(caller)
      answer.release('answered')
    })
  }
  clock.advance(1000)
  expect(served.slice(0, 2)).toEqual(['visitor', 'newcomer'])
})

test('a gateway with no traffic leaves the fleet, and joins again with its next request', () => {
  const { clock, gateways, posts, load } = pair(fixed(12))
  const loads = gateways.map((gateway) => load(gateway, 'someone', 50))
  clock.advance(2000)
  expect(gateways[0].loads()[0]).toMatchObject({ gateways: 2, share: 6 })
  loads[1].cancel()
  clock.advance(FLEET.idleMs + 2 * FLEET.lifeMs)
  expect(gateways[0].loads()[0]).toMatchObject({ gateways: 1, share: 12 })

  loads[0].cancel()
  clock.advance(FLEET.idleMs + FLEET.lifeMs)
  posts.count = 0
  clock.advance(60_000)
  expect(posts.count).toBe(0)

  for (const gateway of gateways) load(gateway, 'someone', 50)
  clock.advance(1000)
  expect(gateways.map((gateway) => gateway.loads()[0])).toMatchObject(Array(2).fill({ gateways: 2, share: 6 }))
})

test('a gateway that was idle does not add its old share to a maximum that the others are using', () => {
  const { clock, gateways, load } = pair(fixed(12))
  load(gateways[0], 'someone', 1)
  clock.advance(2 * FLEET.idleMs)
  const inFlight = () => gateways.map((gateway) => gateway.loads()[0].inFlight)
  for (let call = 0; call < 20; call++) ask(gateways[1], workOf(), () => {})
  expect(inFlight()).toEqual([12, 1])
  clock.advance(FLEET.lifeMs)
  expect(inFlight()[1]).toBeGreaterThan(1)
})

test('a gateway that leads after an outage starts from the limit that the fleet last agreed', () => {
  const { clock, gateways, load, redis } = pair({})
  for (const gateway of gateways) load(gateway, 'someone', 50)
  clock.advance(2000)
  const limit = () => gateways[0].status(false)[0].bottlenecks[0].limit
  const agreed = limit()
  redis.up = false
  load(gateways[0], 'someone', 1)
  clock.advance(5000)
  expect(limit()).toBeGreaterThan(2 * agreed)

  const [leader] = gateways[0].shared.values()
  leader.receive({ leads: true, reports: [] })
  leader.tick({ slowReplicasMs: () => undefined, turnMs: 0 }, clock.nowMs())
  expect(limit()).toBeLessThan(2 * agreed)
})

test.each([
  ['as soon as it has heard of the other', 0],
  ['later', 1000],
])('a leader that loses Redis %s never takes more than its share of a maximum', (_, laterMs) => {
  const { clock, gateways, load, redis } = pair(fixed(12))
  const leader = () => gateways[0].loads()[0]
  for (const gateway of gateways) load(gateway, 'someone', 1)
  while (leader().gateways < 2) clock.advance(1)
  clock.advance(laterMs)
  redis.up = false
  const { share } = leader()
  const shares = Array.from({ length: 60 }, () => {
    clock.advance(TICK_MS)
    return leader().share
  })
  expect(share).toBeLessThan(12)
  expect(Math.max(...shares)).toBeLessThan(12)
})
