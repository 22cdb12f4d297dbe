import { expect, test } from 'vitest'
import { harmAtMost, shortfalls } from '../../../loadtest/simulator/checks.ts'
import { mix } from '../../../loadtest/simulator/scenario.ts'
import { simulate } from '../../../loadtest/simulator/simulate.ts'
import { CallWeight } from '../../../src/shedding/measure/call-weight.ts'

const [LIGHT, HEAVY] = [1, 8]

/** What a heavy and a light call count as after these pairs of answers. */
function weightsAfter(pairs, heavyMs, lightMs, unloadedMs = 0) {
  const weight = new CallWeight()
  for (let pair = 0; pair < pairs; pair++) {
    weight.count(LIGHT, lightMs(pair), unloadedMs)
    weight.count(HEAVY, heavyMs(pair), unloadedMs)
  }
  return [weight.count(HEAVY, heavyMs(pairs), unloadedMs), weight.count(LIGHT, lightMs(pairs), unloadedMs)]
}

test.each([
  ['take eight times as long', 8, 40, () => 400, () => 50],
  ['have been too few to show that', 1, 5, () => 400, () => 50],
  ['wait in the same growing queue', 1, 40, (pair) => 50 + 20 * pair, (pair) => 50 + 20 * pair],
  ['are quicker', 1, 40, () => 10, () => 50],
  ['are as quick, but for one', 1, 40, (pair) => (pair === 38 ? 5000 : 50), () => 50],
  ['miss a cache that answers all the others', 1, 40, () => 400, () => 2],
  ['miss a cache that answers most of the others', 1, 40, () => 400, (pair) => (pair % 5 ? 2 : 400)],
])('where the calls of a heavy caller %s, each counts as %i', (_, calls, pairs, heavyMs, lightMs) => {
  expect(weightsAfter(pairs, heavyMs, lightMs)).toEqual([calls, 1])
})

test('a baseline that holds half of their cost leaves a weight of two', () => {
  const [heavyMs, lightMs] = [() => 400, () => 50]
  expect(weightsAfter(40, heavyMs, lightMs, 200)).toEqual([2, 1])
})

test.each([4, 6])('a large tenant with costly calls does not keep the limit low after a surge, on seed %i', (seed) => {
  const service = { workers: 26, serviceMs: { item: 50, large: 400 } }
  const tenant = mix(50, { from: 5, route: 'large', looksLike: 'item', group: 'tenant', callers: 1 })
  const traffic = [...mix(70), ...tenant, ...mix(416, { from: 10, to: 14 })]
  const run = simulate({ seconds: 45, timeoutMs: 8000, service, traffic }, seed)
  expect(shortfalls([harmAtMost([30, 45], {}, 0.5)], run)).toEqual([])
})
