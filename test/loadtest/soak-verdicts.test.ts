import { expect, test } from 'vitest'
import { times } from '../../loadtest/harness/statistics.ts'
import { metricTotal } from '../../loadtest/soak/inspection.ts'
import { Book, FAULTS, isExplained, isFlat, isZero } from '../../loadtest/soak/verdicts.ts'

const plain = { name: 'plain' }
const greedy = { name: 'greedy', isOverLimit: true }
const fault = (name) => [{ name, startMs: 10_000, endMs: 12_000 }]
const ending = (result, changes = {}) => ({ kind: plain, result, startMs: 11_000, endMs: 11_100, ...changes })

test.each([
  [502, ['replica restart']],
  ['broken', ['replica restart']],
  [503, ['surge', 'replica restart']],
  [429, []],
  [500, []],
  [504, []],
  ['hung', []],
  ['corrupt', []],
])('%s is explained only by %j', (result, causes) => {
  expect(FAULTS.filter((name) => isExplained(ending(result), fault(name)))).toEqual(causes)
})

test('a fault explains only calls that overlap it', () => {
  const explained = (startMs, endMs) => isExplained(ending('broken', { startMs, endMs }), fault('replica restart'))
  expect([explained(0, 9999), explained(0, 10_001), explained(12_001, 13_000)]).toEqual([false, true, false])
})

test('nothing excuses shedding a critical call, or shedding long after a surge', () => {
  expect(isExplained(ending(503, { kind: { name: 'critical', isCritical: true } }), fault('surge'))).toBe(false)
  expect(isExplained(ending(503, { startMs: 15_000, endMs: 15_001 }), fault('surge'))).toBe(false)
})

test('a 429 is an error unless its caller is over a limit', () => {
  const book = new Book([plain, greedy])
  for (const kind of [plain, greedy]) book.add(ending(429, { kind }))
  expect(book.unexplained([]).map(({ kind }) => kind)).toEqual([plain])
})

test('traffic that was never served, or never limited, fails the soak', () => {
  const book = new Book([plain, greedy])
  book.add(ending('aborted'))
  book.add(ending('ok', { kind: greedy }))
  expect(book.coverage()).toMatchObject({ passed: false, found: 'not plain, greedy' })
  book.add(ending('ok'))
  book.add(ending(429, { kind: greedy }))
  expect(book.coverage().passed).toBe(true)
})

test.each([
  ['a warm-up', times(40, (sample) => Math.min(50, 10 + 5 * sample)), true],
  ['a spike at the end', times(40, (sample) => (sample === 39 ? 500 : 50)), true],
  ['a steady leak', times(40, (sample) => 50 + sample), false],
  ['a gateway that stopped reporting', [50, 50], false],
])('memory with %s', (_name, samplesMb, passed) => {
  expect(isFlat('memory', samplesMb, 0.15).passed).toBe(passed)
})

test('a metric is summed over its series, and a missing one does not pass for zero', () => {
  const text = '# HELP held Slots.\nheld{upstream="a b"} 2\nheld{upstream="c"} 1\nheld_total 9\nidle 0\n'
  expect(metricTotal(text, 'held')).toBe(3)
  expect(metricTotal(text, 'held{upstream="c"')).toBe(1)
  expect(['idle', 'held', 'renamed'].map((name) => isZero(name, metricTotal(text, name)).passed)).toEqual([
    true,
    false,
    false,
  ])
})
