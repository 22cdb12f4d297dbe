import { describe, expect, test } from 'vitest'
import { alternate, ratios } from '../../loadtest/bench/rounds.ts'
import { Statuses } from '../../loadtest/bench/statuses.ts'
import { strictShares } from '../../loadtest/experiments/priority.ts'
import { withSection } from '../../loadtest/experiments/publish.ts'
import { figure, percent } from '../../loadtest/harness/output.ts'
import { readUsage } from '../../loadtest/harness/redis.ts'
import { median, percentile, times } from '../../loadtest/harness/statistics.ts'
import { arrivals, pick } from '../../loadtest/load/arrivals.ts'
import { statusIfWhole } from '../../loadtest/load/flood.ts'
import { outcomeOf, Tally } from '../../loadtest/load/tally.ts'
import { seededRandom } from '../support/random.ts'

describe('figures', () => {
  test('percentiles sort as numbers and take the nearest rank', () => {
    const values = times(200, (index) => 200 - index)
    expect([0, 50, 99, 100].map((rank) => percentile(values, rank))).toEqual([1, 100, 198, 200])
    expect([median([10, 9, 100]), median([1, 100, 10, 2])]).toEqual([10, 6])
  })

  test('what was not measured is a dash, never a zero', () => {
    expect([figure(percentile([], 99)), figure(median([])), percent(0 / 0)]).toEqual(['–', '–', '–'])
  })

  test('a share is never rounded to all or to none', () => {
    expect([1, 0.99999, 0.00001, 0].map(percent)).toEqual(['100.0%', '99.9%', '0.1%', '0.0%'])
  })

  test('strict order gives the whole loss to the last classes', () => {
    expect(strictShares([40, 100, 120, 140], 200)).toEqual([1, 1, 0.5, 0])
  })

  test('refreshing the docs replaces one section and keeps the rest', () => {
    const page = 'a <!-- x -->old<!-- /x --> b <!-- y -->old<!-- /y -->'
    expect(withSection(page, 'x', '$&')).toBe('a <!-- x -->\n\n$&\n\n<!-- /x --> b <!-- y -->old<!-- /y -->')
    expect(() => withSection(page, 'z', '')).toThrow('<!-- z -->')
  })
})

describe('a tally', () => {
  function tallyOf(calls) {
    const tally = new Tally()
    for (const [group, sentAtMs, endMs, answer] of calls) {
      tally.sent(group, sentAtMs)
      tally.ended(group, sentAtMs, endMs, answer)
    }
    return tally
  }

  test('counts work for a client that left as throughput, and not as goodput', () => {
    const tally = tallyOf([['bulk', 0, 1000, 'timeout']])
    tally.finished('bulk', 1500)
    expect(tally.summary([0, 2])).toMatchObject({ offeredRps: 0.5, throughputRps: 0.5, goodputRps: 0 })
  })

  test('keeps refusals and timeouts out of latency, but in the shares', () => {
    const refusals = times(2, () => ['a', 0, 1, 503])
    const summary = tallyOf([...refusals, ['a', 0, 80, 200], ['a', 0, 1000, 'timeout']]).summary([0, 1])
    expect(summary).toMatchObject({ p50Ms: 80, p99Ms: 80, shares: { served: 0.25, shed: 0.5, timeout: 0.25 } })
  })

  test("puts a call's fate in the second that it was sent, and its goodput in the second that it ended", () => {
    const tally = tallyOf([
      ['a', 2900, 3100, 200],
      ['b', 2000, 2001, 429],
    ])
    expect(tally.summary([2, 3], 'a')).toMatchObject({ offeredRps: 1, goodputRps: 0, shares: { served: 1 } })
    expect(tally.summary([2, 3]).shares).toMatchObject({ served: 0.5, limited: 0.5 })
    expect(tally.series(4, ({ goodputRps }) => goodputRps).map(([, rps]) => rps)).toEqual([0, 0, 0, 1])
  })

  test('never takes an error for a success', () => {
    expect(new Set([401, 404, 500, 502, 504, 'error'].map(outcomeOf))).toEqual(new Set(['failed']))
  })
})

describe('load', () => {
  test('arrives at the rate of each phase', () => {
    const phases = [100, 0, 400].map((rps) => ({ seconds: 100, rps }))
    const counts = [0, 0, 0]
    for (const atMs of arrivals(phases, seededRandom(1))) counts[Math.floor(atMs / 100_000)]++
    expect(counts.map((count) => Math.round(count / 1000))).toEqual([10, 0, 40])
  })

  test('is mixed by weight', () => {
    const items = [{ weight: 1 }, { weight: 0 }, { weight: 3 }]
    expect([0, 0.24, 0.25, 0.99].map((draw) => items.indexOf(pick(items, () => draw)))).toEqual([0, 0, 2, 2])
  })

  test('counts a raw response only once all of it has come', () => {
    const response = 'HTTP/1.1 503 Service Unavailable\r\nContent-Length: 4\r\n\r\nbusy'
    expect(times(response.length, (length) => statusIfWhole(response.slice(0, length))).filter(Boolean)).toEqual([])
    expect(statusIfWhole(response)).toBe(503)
  })
})

describe('the benchmark', () => {
  test('is void after one wrong or missing answer', () => {
    const statuses = new Statuses()
    statuses.add(200)
    expect(() => statuses.verify('it', 200, 1)).not.toThrow()
    expect(() => statuses.verify('it', 200, 2)).toThrow('gave 1 × 200')
    statuses.add(503)
    expect(() => statuses.verify('it', 200, 1)).toThrow('1 × 503')
  })

  test('turns the order each round, and keeps each result with its entrant', async () => {
    let turn = 0
    const results = await alternate('', ['a', 'b'], 2, async (name) => `${name}${turn++}`)
    expect(results.flat()).toEqual(['a0', 'a3', 'b1', 'b2'])
  })

  test('takes ratios within a round', () => {
    expect(ratios([10, 40], [5, 20], Number)).toEqual([2, 2])
  })

  test("reads Redis's own CPU time once, and only its script calls", () => {
    const info = `used_memory:900\r\nused_memory_rss:5\r\nused_cpu_sys:1.5\r\nused_cpu_user:0.5\r\nused_cpu_sys_main_thread:1.4
cmdstat_eval:calls=1,usec=9\r\ncmdstat_evalsha:calls=6,usec=9\r\ncmdstat_hget:calls=70,usec=9`
    expect(readUsage(info)).toEqual({ cpuMs: 2000, scriptCalls: 7, bytes: 900 })
  })
})
