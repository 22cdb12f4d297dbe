import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { controllerWith } from './rig.ts'

describe.each([false, true])('maxDelay, with a distant store: %s', (distant) => {
  function world(rules) {
    const rig = controllerWith(rules, { distant, concurrency: 10_000 })
    const startMs = rig.clock.nowMs()
    /** With `lasts`, an admitted request stays in flight. */
    const send = (target = '/', { lasts = false, peer = undefined } = {}) => {
      const result = { atMs: undefined }
      const admitted = () => {
        result.atMs = rig.clock.nowMs() - startMs
        if (!lasts) rig.clock.after(0, () => call.exit('answered'))
      }
      const call = Object.assign(rig.arrive(target, admitted, peer), { result })
      return call
    }
    const pass = async (ms, stepMs = 10) => {
      for (let left = ms; left >= 0; left -= stepMs) {
        for (let round = 0; round < 4; round++) await Promise.resolve(rig.clock.advance(0))
        if (left > 0) rig.clock.advance(stepMs)
      }
    }
    return { ...rig, send, pass, many: (count, ...how) => Array.from({ length: count }, () => send(...how)) }
  }
  const outcomes = (calls) => calls.map(({ result, heard }) => result.atMs ?? heard.join())

  test.each([
    ['rate: 2/s', [0, 0, 500, 1000, 1500, 2000, 'quota', 'quota']],
    ['rate: 2/s, algorithm: fixed-window, align: caller', [0, 0, 1000, 1000, 2000, 2000, 'quota', 'quota']],
  ])('with %s, those who can start in time wait, and the rest are refused at once', async (rate, expected) => {
    const { many, pass } = world(`limits: { l: { ${rate}, maxDelay: 2s } }`)
    const calls = many(8)
    await pass(0)
    expect(outcomes(calls)).toEqual([0, 0, '', '', '', '', 'quota', 'quota'])
    expect(calls[7].refusal.retryAfterSeconds).toBeGreaterThanOrEqual(3)
    await pass(3000)
    expect(outcomes(calls)).toEqual(expected)
  })

  test('a cheap request does not overtake a dear one', async () => {
    const { send, pass } = world('endpoints: [{ match: /dear, cost: 10 }]\nlimits: { l: { rate: 10/s, maxDelay: 5s } }')
    const calls = [send('/dear'), send('/dear')]
    await pass(500)
    calls.push(send())
    await pass(1000)
    expect(outcomes(calls)).toEqual([0, 1000, 1100])
  })

  test('under concurrent, each starts when another ends, or is refused at maxDelay', async () => {
    const { many, send, pass } = world('limits: { l: { concurrent: 1, maxDelay: 1s } }')
    const calls = many(4, '/', { lasts: true })
    await pass(300)
    calls[1].withdraw()
    calls[0].exit('answered')
    calls.push(send())
    await pass(690)
    expect(outcomes(calls)).toEqual([0, '', 300, '', ''])
    await pass(10)
    expect(outcomes(calls)).toEqual([0, '', 300, 'quota', ''])
  })

  test('a client that leaves pays nothing, and those behind it move up', async () => {
    const { many, pass, counter } = world('limits: { l: { rate: 1/s, maxDelay: 5s }, paid: { rate: 100/month } }')
    const calls = many(3)
    await pass(500)
    calls[1].withdraw()
    await pass(1000)
    expect(outcomes(calls)).toEqual([0, '', 1000])
    expect(await counter('paid')).toMatchObject({ remaining: 98 })
  })

  test('a request that another limit refuses takes no place in the queue', async () => {
    const { send, pass } = world('limits: { l: { per: all, rate: 1/s, maxDelay: 9s }, own: { rate: 1/h } }')
    const calls = [send(), send('/', { peer: '192.0.2.2' })]
    await pass(0)
    calls.push(send())
    await pass(0)
    expect(calls[2].refusal.limits).toEqual(['own'])
  })

  test('one who waits for a counter of its own holds up nobody in a shared one', async () => {
    const { send, pass } = world(
      'limits: { l: { per: all, rate: 10/s, burst: 1, maxDelay: 9s }, own: { concurrent: 1, maxDelay: 9s } }',
    )
    const calls = [send('/', { lasts: true }), send(), send('/', { peer: '192.0.2.2' })]
    await pass(200)
    expect(outcomes(calls)).toEqual([0, '', 100])
  })

  test('a queue drains as fast as the rate allows, though each round takes time', async () => {
    const { many, clock, asked } = world('limits: { l: { rate: 5000/s, burst: 200, maxDelay: 1s } }')
    const calls = many(1100)
    const after = clock.after.bind(clock)
    clock.after = (delayMs, run) => after(Math.max(2, delayMs), run)
    for (let ms = 0; ms < 220; ms++) await Promise.resolve(clock.advance(1))
    expect(calls.filter(({ heard }) => heard.join() !== 'admitted')).toEqual([])
    expect(asked.count).toBeLessThan(2200)
  })

  test('whatever arrives, requests start in order and in time, within the rate, and all get an answer', async () => {
    const arrivals = fc.array(fc.tuple(fc.nat(15), fc.constantFrom(1, 1, 3), fc.nat(5)), { maxLength: 25, size: 'max' })
    const algorithms = fc.constantFrom('token-bucket', 'fixed-window', 'sliding-window')
    const property = fc.asyncProperty(arrivals, algorithms, async (script, algorithm) => {
      const { send, pass } = world(`endpoints: [{ match: /3, cost: 3 }]
limits: { l: { rate: 4/200ms, algorithm: ${algorithm}, maxDelay: 400ms } }`)
      const calls = []
      let nowMs = 0
      for (const [gap, cost, leaves] of script) {
        await pass(5 * gap, 5)
        nowMs += 5 * gap
        calls.push({ call: send(`/${cost}`), cost, sentMs: nowMs })
        if (leaves === 0 && calls.at(-1).call.heard.length === 0) calls.pop().call.withdraw()
      }
      await pass(450, 5)
      expect(calls.filter(({ call }) => call.heard.length !== 1)).toEqual([])
      const served = calls.filter(({ call }) => call.result.atMs !== undefined)
      let [spent, lastMs] = [0, 0]
      for (const { call, cost, sentMs } of served) {
        expect(call.result.atMs).toBeGreaterThanOrEqual(lastMs)
        lastMs = call.result.atMs
        spent += cost
        expect(lastMs - sentMs).toBeLessThanOrEqual(425)
        expect(spent).toBeLessThanOrEqual(8 + lastMs / 50)
      }
    })
    await fc.assert(property, { seed: 3, numRuns: 30 })
  })
})
