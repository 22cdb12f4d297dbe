import { expect, test } from 'vitest'
import { describeAllowances } from '../../src/policy/describe.ts'
import { commonLine, replayed } from '../tools/support.ts'
import { errorsOf, policyOf } from './harness.ts'

const DAILY = 'rate: 5/day, algorithm: fixed-window'

test.each([
  ['concurrent: 2, ban: 1h', 'ban has no effect without a rate'],
  ['rate: 5/min, ban: 0s', 'from 1ms to 10 years'],
  ['rate: 5/min, ban: 60', 'a duration with its unit'],
  ['rate: 5/min, ban: 1h, maxDelay: 5s', 'none could wait'],
  ['rate: 5/day, timeZone: Asia/Tokyo', 'timeZone has no effect on a token-bucket'],
  [`${DAILY}, align: caller, timeZone: Asia/Tokyo`, 'windows that start at first use'],
  ['rate: 5/h, algorithm: fixed-window, timeZone: Asia/Tokyo', 'whole days, weeks or months, not 5/h'],
  [`${DAILY}, timeZone: Europe/Londn`, 'did you mean "Europe/London"?'],
  [`${DAILY}, timeZone: new york`, 'did you mean "America/New_York"?'],
  [`${DAILY}, timeZone: BST`, 'expected a time zone such as Europe/London'],
])('%s is an error', (settings, message) => {
  expect(errorsOf(`limits: { a: { ${settings} } }`)).toContainEqual(expect.stringContaining(message))
})

test('check and explain name the zone and the ban', () => {
  const policy = policyOf(`limits: { a: { ${DAILY}, timeZone: Asia/Kolkata, ban: 30d } }`)
  expect(describeAllowances(policy.limits[0], policy)).toEqual([
    '5/day, in Asia/Kolkata windows, banned for 30day when over the rate',
  ])
})

test('replay plays bans and zones in the time of the log', async () => {
  // The log starts at 10:00 UTC, an hour before midnight in Tonga.
  const log = [0, 1, 120, 3599, 3602].map((second) => commonLine({ second, status: 401 }))
  for (const settings of [
    'rate: 1/min, count: [401], ban: 1h',
    'rate: 1/day, algorithm: fixed-window, timeZone: Pacific/Tongatapu',
  ]) {
    expect(await replayed(`limits: { a: { ${settings} } }`, log)).toMatchObject({ admitted: 2, refused: 3 })
  }
})
