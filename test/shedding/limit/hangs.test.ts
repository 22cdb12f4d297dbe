import { expect, test } from 'vitest'
import { hungAmong } from '../../../src/shedding/limit/hangs.ts'
import { Sample } from '../../../src/shedding/measure/sample.ts'
import { cohortOf, routeOf } from '../support.ts'

const TICK = { nowMs: 3000, gateways: 1 }
const lost = (calls, eachMs) =>
  cohortOf(0, 0, 0, { sent: calls, ended: calls, dropped: calls, droppedMs: calls * eachMs })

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
  const prompt = routeOf('GET /item bulk', 20)
  prompt.answers.perMs = 0.2
  prompt.answeredMs.perMs = 4
  const losing = ['GET /report critical', key].map((each) => Object.assign(routeOf(each, 20), { dropped: 4 }))
  losing[1].answers.perMs = perMs
  expect(hungAmong([prompt, ...losing], 'limited', TICK)).toHaveLength(count)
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
])("if of a route's calls in a probe %s, it hangs: %s", (_, hangs, baselineMs, cohort, restMs) => {
  const route = probed('report', baselineMs, cohort)
  const rest = probed('item', 20, cohortOf(0, 10, restMs))
  expect(hungAmong([route, rest], 'probing', TICK)).toEqual(hangs ? [route] : [])
})
