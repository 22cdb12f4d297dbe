import { expect, test } from 'vitest'
import { firstGrant } from '../../../src/shedding/planner.ts'
import { Dispatcher } from '../../../src/shedding/queue/dispatcher.ts'
import { QUEUE, TICK_MS } from '../../../src/shedding/tuning.ts'
import { VirtualClock } from '../../../src/virtual-clock.ts'
import { ask, workOf } from '../support.ts'

/** A gateway whose eight slots are all taken, and which sheds bulk. `told` is what the leader says of `/report`. */
function sheddingBulk(told) {
  const clock = new VirtualClock()
  const dispatcher = new Dispatcher(clock, firstGrant(0))
  const [open] = firstGrant(0).bottlenecks
  const share = { slots: 8, cutoff: 0 }
  const full = { ...open, state: 'limited', full: true, delivering: true, limit: 8, share, unloadedMs: 50 }
  const tick = () => {
    clock.advance(TICK_MS)
    dispatcher.tick(30_000, TICK_MS, clock.nowMs())
    const behind = { bottleneck: 1, unloadedMs: 50, lateMs: 75, undecided: false, promising: false }
    const routes = dispatcher
      .report('this', TICK_MS, clock.nowMs())
      .routes.map(({ key }) => ({ key, ...behind, ...(key.includes('report') && told) }))
    dispatcher.apply({ ...firstGrant(clock.nowMs()), bottlenecks: [full, { ...open, id: 2 }], routes })
  }
  const run = (durationMs) => {
    for (let index = 0; index < durationMs / TICK_MS; index++) {
      for (let each = 0; each < 10; each++) {
        const ticket = ask(dispatcher, workOf('bulk'), () => {})
        if (ticket.kind === 'ticket') clock.after(500, ticket.cancel)
      }
      tick()
    }
  }
  let callers = 0
  const send = () => {
    const request = { kind: 'waiting' }
    request.ticket = ask(
      dispatcher,
      { ...workOf('bulk', { path: '/report', caller: `${callers++}` }), timeoutMs: 30_000 },
      (answer) => {
        Object.assign(request, { answer, kind: answer.kind })
      },
    )
    return request
  }
  ask(dispatcher, workOf('bulk'), () => {})
  tick()
  // Calls that never end would otherwise give up their slots after a second.
  dispatcher.allotment.first.isParked = () => false
  run(2000)
  return { dispatcher, full, run, send }
}

/** The same, once the leader has spoken of `/report`. */
function placed(told) {
  const world = sheddingBulk(told)
  const first = world.send()
  first.answer?.release?.('answered')
  first.ticket.cancel?.()
  world.run(TICK_MS)
  return world
}

test('a request of a route that is behind the queue is refused', () => {
  const { run, send } = placed({})
  const request = send()
  run(300)
  expect(request.kind).toBe('shed')
})

test.each([
  ['leaves the bottleneck', { bottleneck: 2 }, 'permit'],
  ['may use the allowance', { promising: true }, 'permit'],
  ['is found to be behind the queue', { undecided: false }, 'shed'],
])('a request of an undecided route waits, until the route %s', (_, change, kind) => {
  const told = { undecided: true }
  const { run, send, dispatcher } = placed(told)
  const requests = [send(), send(), send()]
  run(1000)
  expect(requests.map(({ kind }) => kind)).toEqual(['waiting', 'waiting', 'waiting'])
  expect(dispatcher.allotment.first.standby.size).toBe(3)
  Object.assign(told, change)
  run(2 * TICK_MS)
  expect(requests.map(({ kind }) => kind)).toEqual([kind, kind, kind])
})

test('the allowance goes to the newest requests on standby', () => {
  const told = { undecided: true }
  const { run, send } = placed(told)
  const batches = [1, 2].map(() => {
    const requests = Array.from({ length: 10 }, send)
    run(500)
    return requests
  })
  told.promising = true
  run(TICK_MS)
  expect(batches.map((requests) => requests.filter(({ kind }) => kind === 'permit').length)).toEqual([0, 4])
})

test('a new route whose first call outlasts the usual ones gets no standby, since a backlog of it could take every worker', () => {
  const { run, send } = sheddingBulk({ undecided: true, unloadedMs: 0 })
  expect(send().kind).toBe('permit')
  run(200)
  const request = send()
  run(300)
  expect(request.kind).toBe('shed')
})

test('a request on standby waits for as long as its timeout, and one whose client has left is forgotten', () => {
  const { run, send, dispatcher } = placed({ undecided: true })
  const [patient, leaving] = [send(), send()]
  run(1000)
  leaving.ticket.cancel()
  expect(dispatcher.allotment.first.standby.size).toBe(1)
  run(28_000)
  expect(patient.kind).toBe('waiting')
  run(1100)
  expect([patient.kind, leaving.kind]).toEqual(['shed', 'waiting'])
  expect([...dispatcher.allotment.routes.byKey.values()].find(({ key }) => key.includes('report')).open).toBe(0)
})

test('once the limit is no longer known, requests on standby wait with their class', () => {
  const { run, send, full, dispatcher } = placed({ undecided: true })
  const request = send()
  run(1000)
  Object.assign(full, { state: 'suspected', full: false, delivering: false })
  run(500)
  expect([request.kind, dispatcher.allotment.first.standby.size]).toEqual(['waiting', 0])
})

test('a route that was idle while it left the bottleneck is not refused by its old place', () => {
  const told = {}
  const { run, send } = placed(told)
  run(1000)
  told.bottleneck = 2
  const requests = Array.from({ length: 5 }, send)
  run(TICK_MS)
  expect(new Set(requests.map(({ kind }) => kind))).toEqual(new Set(['permit']))
})

test('a flood of an undecided route fills a standby of bounded size', () => {
  const { send, dispatcher } = placed({ undecided: true })
  const requests = Array.from({ length: 3 * QUEUE.maxWaiting }, send)
  expect(dispatcher.allotment.first.standby.size).toBeLessThanOrEqual(2 * QUEUE.maxWaiting)
  expect(requests.at(-1).kind).toBe('shed')
})
