import { expect, test } from 'vitest'
import { hungAmong } from '../../../src/shedding/limit/hangs.ts'
import { Sample } from '../../../src/shedding/measure/sample.ts'
import { cohortOf, routeOf } from '../support.ts'

const TICK = { nowMs: 3000, gateways: 1 }
const lost = (calls, eachMs) =>
  cohortOf(0, 0, 0, { sent: calls, ended: calls, dropped: calls, droppedMs: calls * eachMs })

function answering(key) {
  const route = routeOf(key, 20)
  route.answers.perMs = 0.2
  route.answeredMs.perMs = 4
  return route
}

function probed(key, baselineMs, cohort) {
  const route = Object.assign(routeOf(key, baselineMs), { probed: new Sample(0) })
  route.count(cohort)
  return route
}

test.each([
  ['GET /report bulk', 0, 2],
  ['GET /report bulk', 0.1, 0],
  ['GET /search bulk', 0, 0],
])('a few lost calls of a critical report and of %s, answered %d times a ms, show %i to hang', (key, perMs, count) => {
  const losing = ['GET /report critical', key].map((each) => Object.assign(routeOf(each, 20), { dropped: 4 }))
  losing[1].answers.perMs = perMs
  expect(hungAmong([answering('GET /item bulk'), ...losing], 'limited', TICK)).toHaveLength(count)
})

test('one class of a path can hang while another is answered', () => {
  const hung = probed('GET /report bulk', 20, lost(1, 1000))
  expect(hungAmong([hung, probed('GET /report critical', 20, cohortOf(0, 10, 20))], 'probing', TICK)).toEqual([hung])
})

test.each([
  ['one is lost', true, 20, lost(1, 1000), 20],
  ['four have run for seconds', true, 20, cohortOf(0, 0, 0, { sent: 4 }), 20],
  ['one has run for seconds', false, 20, cohortOf(0, 0, 0, { sent: 1 }), 20],
  ['two are lost within a few baselines', false, 500, lost(2, 1000), 20],
  ['two are lost, with no baseline', false, 0, lost(2, 1000), 20],
  ['two are lost, and the rest queue', false, 20, lost(2, 1000), 200],
  ['two are lost and one is answered', false, 20, { ...lost(2, 1000), sent: 3, ended: 3, answered: 1 }, 20],
])("if of a route's calls in a probe %s, it hangs: %s", (_, hangs, baselineMs, cohort, restMs) => {
  const route = probed('report', baselineMs, cohort)
  const rest = probed('item', 20, cohortOf(0, 10, restMs))
  expect(hungAmong([route, rest], 'probing', TICK)).toEqual(hangs ? [route] : [])
})

test.each([
  ['three calls', false, () => [probed('item', 20, cohortOf(0, 3, 20))]],
  [
    'ten, and a new route',
    true,
    () => [probed('item', 20, cohortOf(0, 10, 20)), probed('new', 0, cohortOf(0, 5, 900))],
  ],
])('a probe that had answers to %s shows the rest to be prompt: %s', (_, prompt, rest) => {
  const route = probed('report', 20, lost(1, 1000))
  expect(hungAmong([route, ...rest()], 'probing', TICK)).toEqual(prompt ? [route] : [])
})

test.each([
  ['open', 8, true],
  ['limited', 7, false],
  ['limited', 8, true],
])('while %s, a route that has lost %i calls in a row hangs: %s', (state, dropped, hangs) => {
  const route = Object.assign(routeOf('report', 20), { dropped })
  // Its rate of answers takes a while to fall.
  route.answers.perMs = 0.01
  expect(hungAmong([answering('item'), route], state, TICK)).toEqual(hangs ? [route] : [])
})

test.each([
  [100, false],
  [1000, true],
])('a route whose clients give up after %i ms, eight times in a row, hangs: %s', (patienceMs, hangs) => {
  const route = routeOf('report', 20)
  route.count(lost(8, patienceMs))
  expect(hungAmong([answering('item'), route], 'limited', TICK)).toEqual(hangs ? [route] : [])
})
