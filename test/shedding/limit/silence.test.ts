import { expect, test } from 'vitest'
import { every } from '../../../src/clock.ts'
import { LIMIT } from '../../../src/shedding/tuning.ts'
import { ask, sheddingFor, workOf } from '../support.ts'

/** Fifty calls a second that are never answered. Returns the times at which they reached the service. */
function abandonAfter(patienceMs) {
  const { shedding, clock, events } = sheddingFor({ default: {} })
  const sentAtMs = []
  every(clock, 20, () => {
    let answer: object | undefined
    const first = ask(shedding, workOf(), (given) => {
      if (given.kind === 'permit') sentAtMs.push(clock.nowMs())
      answer = given
    })
    clock.after(patienceMs, () => {
      const held = answer ?? first
      if (held.kind === 'ticket') held.cancel()
      if (held.kind === 'permit') held.release('abandoned')
    })
  })
  return { clock, events, sentAtMs }
}

test('long polls that their clients drop are no stall, and all reach the service', () => {
  const { clock, events, sentAtMs } = abandonAfter(10_000)
  clock.advance(60_000)
  expect(events).toEqual([])
  expect(sentAtMs).toHaveLength(3000)
})

test('a route whose callers always hang up is held back once, and then no more', () => {
  const { clock, events, sentAtMs } = abandonAfter(500)
  clock.advance(LIMIT.stallMs + 5000)
  sentAtMs.length = 0
  clock.advance(60_000)
  expect(events.map(({ state }) => state)).toEqual(['stalled', 'open'])
  expect(sentAtMs).toHaveLength(3000)
})
