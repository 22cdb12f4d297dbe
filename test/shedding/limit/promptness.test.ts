import { expect, test } from 'vitest'
import { weighPromptness } from '../../../src/shedding/limit/promptness.ts'
import { RARE } from '../../../src/shedding/measure/route-stats.ts'
import { GROUPING } from '../../../src/shedding/tuning.ts'
import { cohortOf, routeOf } from '../support.ts'

const DELAY_MS = 200

/** A route of 50 ms, and its calls in each window. */
function calls(path, count, delayMs, { priority = 'bulk', endpoint = 'all', meanMs = 50, ...rest } = {}) {
  const route = routeOf(path === RARE ? RARE : `GET /${path} ${priority} ${endpoint}`, meanMs)
  Object.assign(route.baseline, rest)
  return { route, counts: count > 0 ? cohortOf(0, count, meanMs + delayMs) : undefined }
}

const queued = (path = 'search', rest = {}) => calls(path, 50, DELAY_MS, rest)

/** Returns the promptness of the first route. */
function weigh(all, windows = 1) {
  const countsOf = (route) => all.find((each) => each.route === route).counts
  const window = { countsOf }
  for (let index = 0; index < windows; index++) weighPromptness(new Set(all.map(({ route }) => route)), window)
  return all[0].route.evidence.outside
}

test('a prompt route is seen to be outside a queue, but not from one window', () => {
  expect(weigh([calls('item', 200, 0), queued()])).toBe(GROUPING.spanEvidence)
  expect(weigh([calls('item', 200, 0), queued()], 2)).toBeGreaterThan(GROUPING.releaseEvidence)
  expect(weigh([queued(), calls('item', 200, 0)], 2)).toBe(0)
})

test('a cached route is not prompt for its hits, if its misses are delayed', () => {
  expect(weigh([calls('item', 200, DELAY_MS / 5, { spread: 4 }), queued()])).toBe(0)
})

test.each([
  [0, 45, true],
  [5, 45, false],
  [0, 2, false],
])('beside %i prompt answers of a path, its %i lost calls show a queue: %s', (answered, dropped, shows) => {
  const [lost, other] = [calls('search', 0, 0), calls('search', answered, 0, { priority: 'critical' })]
  lost.counts = cohortOf(0, 0, 0, { dropped, droppedMs: 5000 * dropped })
  expect(weigh([calls('item', 200, 0), lost, other]) > 0).toBe(shows)
})

test.each([
  [28, true],
  [40, false],
])('a class with %i of its 100 calls late follows the rest of its prompt path: %s', (late, follows) => {
  const [unlucky, other] = [calls('item', 200, 0), calls('item', 200, 0, { priority: 'critical' })]
  Object.assign(unlucky.route, { inFlight: 100, late })
  other.route.inFlight = 100
  expect(weigh([unlucky, other, queued()]) > 0).toBe(follows)
})

test('a queue shows in a guessed baseline too', () => {
  expect(weigh([calls('item', 200, 0), calls('search', 50, 1000, { weight: 1 })])).toBeGreaterThan(0)
})

test.each([
  ['has no calls', [0, 0, {}], true],
  ['has no baseline', [1, 50, { meanMs: 0, weight: 0 }], true],
  ['is delayed', [4, DELAY_MS, {}], false],
  ['is another endpoint of the policy', [0, 0, { endpoint: 'export', meanMs: 300 }], false],
])('a class that %s follows the prompt class of its path: %s', (_, [count, delayMs, rest], follows) => {
  const all = [calls('item', count, delayMs, rest), calls('item', 200, 0, { priority: 'critical' }), queued()]
  expect(weigh(all) > 0).toBe(follows)
})

test('a prompt class leaves although the rest of its path is delayed, with twice the evidence', () => {
  const all = () => [calls('search', 1, 0, { priority: 'critical' }), queued()]
  expect(weigh(all())).toBeCloseTo(weigh([calls('item', 1, 0), queued()]) / 2)
  expect(weigh(all(), 5)).toBeGreaterThan(GROUPING.releaseEvidence)
})

test('a slow class does not leave the rest of its path by a run of lucky calls', () => {
  const slow = { meanMs: 1000, priority: 'critical' }
  expect(weigh([calls('search', 1, 0, slow), calls('search', 500, DELAY_MS, { meanMs: 1000 })], 50)).toBe(0)
})

test('a class with no calls loses the evidence that its path loses', () => {
  const [shed, sibling] = [calls('item', 0, 0), calls('item', 200, 0, { priority: 'critical' })]
  expect(weigh([shed, sibling, queued()])).toBeGreaterThan(0)
  expect(weigh([shed, { ...sibling, counts: queued().counts }, queued()])).toBe(0)
})

test('a class whose baseline holds the queue does not leave the rest of its path', () => {
  expect(weigh([calls('search', 20, 0, { priority: 'critical', meanMs: 50 + DELAY_MS }), queued()], 5)).toBe(0)
})

test.each([
  ['has had no calls', calls('item', 0, 0), [], true],
  ['stands for the rare ones', calls(RARE, 0, 0), [], true],
  ['is too slow to show the delay', calls('item', 0, 0, { meanMs: 1000 }), [], false],
  ['is delayed itself', calls('item', 1, DELAY_MS), [], false],
  ['is beside rare ones that are delayed', calls('item', 0, 0), [queued(RARE)], false],
])('a path that %s follows its prompt peers: %s', (_, subject, others, follows) => {
  const peers = Array.from({ length: 20 }, (_, index) => calls(`peer${index}`, 1, 0))
  expect(weigh([subject, ...peers, ...others, queued()], 3) > GROUPING.releaseEvidence).toBe(follows)
})

test('a path that was delayed does not follow its peers once it is shed', () => {
  const flood = queued('flood')
  const rest = [calls('item', 200, 0), queued()]
  weigh([flood, ...rest])
  expect(weigh([{ ...flood, counts: undefined }, ...rest], 3)).toBe(0)
})

test('rare routes that are too slow to have peers are not released by themselves', () => {
  expect(weigh([calls(RARE, 200, 0, { meanMs: 300 }), queued()])).toBe(0)
})

test('one prompt call counts for less when many paths are behind the queue', () => {
  const many = ['a', 'b', 'c', 'd'].map((path) => queued(path))
  expect(weigh([calls('item', 1, 0), ...many])).toBeLessThan(0.6 * weigh([calls('item', 1, 0), queued()]))
})

test.each([
  ['is delayed', DELAY_MS, {}, {}, true],
  ['has late calls by chance', 0, {}, { late: 5, inFlight: 5 }, false],
  ['has a baseline that was guessed as if it queued', DELAY_MS, { weight: 1 }, {}, false],
])('whether a path that %s is known to be behind the queue', (_, delayMs, baseline, state, behind) => {
  const item = calls('item', 20, delayMs, baseline)
  Object.assign(item.route, state)
  weigh([item, queued()])
  expect(item.route.evidence.isBehind).toBe(behind)
})

test('a path whose baseline is no longer trusted stops counting as behind once its calls are quick', () => {
  const item = calls('item', 20, 0, { meanMs: 5, weight: 1 })
  item.route.evidence.behind = GROUPING.releaseEvidence
  weigh([item, queued()])
  expect(item.route.evidence.isBehind).toBe(false)
})

test.each([
  [120, true],
  [0, false],
])('a slow path that met a long queue, and is now delayed by %i ms of 200, is still behind: %s', (delayMs, behind) => {
  const report = calls('report', 100, 1000, { meanMs: 600, weight: 100 })
  weigh([report, calls('search', 50, 1000)], 2)
  weigh([{ ...report, counts: cohortOf(0, 100, 600 + delayMs) }, queued()], 10)
  expect(report.route.evidence.isBehind).toBe(behind)
})

test('a slow path whose baseline is a little low does not come to count as behind a short queue', () => {
  const report = calls('report', 100, 150, { meanMs: 2000 })
  weigh([report, queued()], 50)
  expect(report.route.evidence.isBehind).toBe(false)
})

test('many calls of a slow path say little of a delay that is within the drift of its baseline', () => {
  expect(weigh([calls('report', 1000, 0, { meanMs: 4000, weight: 100_000 }), queued()])).toBeLessThan(0.5)
})

test('one very slow call does not put a slow path behind a short queue', () => {
  const report = calls('report', 1, 4000, { meanMs: 1000, spread: 0.3 })
  weigh([report, queued()])
  expect(report.route.evidence.isBehind).toBe(false)
})

test.each([
  [0.1, false],
  [1, true],
])('with a spread of %d, a route is prompt although 30 of its 100 calls are late: %s', (spread, prompt) => {
  const item = calls('item', 200, 0, { spread })
  Object.assign(item.route, { inFlight: 100, late: 30 })
  expect(weigh([item, queued()]) > 0).toBe(prompt)
})
