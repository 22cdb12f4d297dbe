import { expect, test } from 'vitest'
import { Shedding } from '../../../src/shedding/shedding.ts'
import { VirtualClock } from '../../../src/virtual-clock.ts'
import { ask, policyOf, workOf } from '../support.ts'

/** A gateway whose timers and answers wait for the end of each turn, before a service that answers at once. */
function gateway() {
  const virtual = new VirtualClock()
  const due = []
  const after = (delayMs, run) => virtual.after(delayMs, () => due.push(run))
  const clock = { nowMs: () => virtual.nowMs(), unixMs: () => virtual.unixMs(), after }
  const states = []
  const shedding = new Shedding({ clock, random: () => 0.5, onEvent: ({ state }) => states.push(state) })
  shedding.configure(policyOf({ default: {} }))
  shedding.watchEventLoop()
  const open = []
  function turn(lastsMs, requests) {
    for (const permit of open.splice(0)) permit.release('answered')
    for (let count = 0; count < requests; count++)
      ask(shedding, workOf('critical'), (answer) => answer.kind === 'permit' && open.push(answer))
    virtual.advance(lastsMs)
    for (const run of due.splice(0)) run()
  }
  for (let count = 0; count < 2000; count++) turn(5, 20)
  return { turn, states, limit: () => shedding.status(false)[0].bottlenecks[0].limit }
}

test("the gateway's own long turns are not probed as a queue in the service", () => {
  const { turn, states } = gateway()
  for (let count = 0; count < 40; count++) turn(80, 1000)
  expect(states).toContain('suspected')
  expect(states).not.toContain('probing')
})

test('one very long turn is not taken for a pause of the service, which would lift the limit', () => {
  const { turn, limit } = gateway()
  const before = limit()
  turn(500, 100)
  expect(limit()).toBeLessThan(1.5 * before)
})
