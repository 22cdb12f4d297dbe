import { setImmediate as nextTurn } from 'node:timers/promises'
import { expect, onTestFinished, test, vi } from 'vitest'
import { HandlerQueue } from '../../src/fastify/handler-queue.ts'
import { parsePolicy } from '../../src/policy/load.ts'
import { UNLIMITED } from '../../src/shedding/work.ts'
import { VirtualClock } from '../../src/virtual-clock.ts'
import { workOf } from '../shedding/support.ts'

/** A loop in virtual time, on which each handler computes for `workMs`, in a promise. */
function loopWith(workMs) {
  const clock = new VirtualClock()
  const now = vi.spyOn(performance, 'now').mockImplementation(() => clock.nowMs())
  onTestFinished(() => now.mockRestore())
  const policy = parsePolicy('tiers: { anonymous: { rate: 1/s } }', 'policy.yaml', {})
  const queue = new HandlerQueue({ screen() {}, acquire: () => UNLIMITED }, { clock, random: () => 0.5 })
  queue.configure(policy)
  const started = []
  const shed = []
  const arrive = (priority, caller = 'a') => {
    const work = { ...workOf(priority, { caller }), upstream: policy.self }
    const hear = async (answer) => {
      await (answer.kind === 'shed' ? shed : started).push(priority)
      if (answer.kind !== 'shed') clock.advance(workMs)
    }
    const answer = queue.screen(work) ?? queue.acquire(work, hear)
    if (answer.kind === 'shed') shed.push(priority)
    return answer
  }
  const startedByTurn = async (turns, eachTurn = (_turn) => {}) => {
    const counts = []
    await Promise.resolve()
    for (let turn = 0; turn < turns; turn++) {
      eachTurn(turn)
      await nextTurn()
      counts.push(started.length)
    }
    return counts
  }
  return { clock, queue, started, shed, arrive, startedByTurn }
}

test('a turn starts one slow handler, the highest class first, and none whose client has left', async () => {
  const { arrive, started, startedByTurn } = loopWith(5)
  arrive('interactive').cancel()
  for (const priority of ['bulk', 'background', 'critical']) arrive(priority)
  arrive('critical').cancel()
  expect(await startedByTurn(4)).toEqual([1, 2, 3, 3])
  expect(started).toEqual(['critical', 'background', 'bulk'])
})

test('a turn starts many quick handlers, and more still when other work makes turns long', async () => {
  const { arrive, clock, startedByTurn } = loopWith(0.25)
  for (let count = 0; count < 100; count++) arrive('bulk')
  expect(await startedByTurn(2, (turn) => clock.advance(10 * turn))).toEqual([4, 44])
})

test('waiting connections are accepted first, but cannot keep handlers from running', async () => {
  const { arrive, queue, startedByTurn } = loopWith(5)
  for (let count = 0; count < 9; count++) arrive('bulk')
  expect(await startedByTurn(4, (turn) => turn < 3 && queue.turns.accepts.note())).toEqual([0, 0, 0, 1])
  expect((await startedByTurn(140, queue.turns.accepts.note)).at(-1)).toBe(3)
})

test.each([
  ['half of', 100, 0],
  ['2.5 times', 500, 1000],
])('offered %s its capacity, it runs every critical handler', async (_, rps, leastShed) => {
  const { arrive, clock, started, shed, startedByTurn } = loopWith(5)
  let sent = 0
  while (clock.nowMs() < 10_000) {
    for (; sent < (clock.nowMs() * rps) / 1000; sent++) {
      const answer = arrive(sent % 10 === 0 ? 'critical' : 'bulk', `${sent % 47}`)
      if (answer.kind === 'ticket') clock.after(1000, answer.cancel)
    }
    await startedByTurn(1, () => clock.advance(0.2))
  }
  await startedByTurn(3)
  expect(started.filter((priority) => priority === 'critical')).toHaveLength(Math.ceil(sent / 10))
  expect(started.length).toBeGreaterThan(0.95 * Math.min(sent, 2000))
  expect([shed.length > 0, shed.length >= leastShed]).toEqual([leastShed > 0, true])
})
