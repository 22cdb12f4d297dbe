import type { Rate, Rule, Settlement } from '../model.ts'
import { ACTUAL_COSTS } from '../schema/actual-cost.ts'
import type { WrittenLimit, WrittenNumbers } from '../schema/limits.ts'
import { DAY_MS, formatRate } from '../schema/units.ts'
import type { Path } from '../text/yaml-file.ts'
import type { Draft } from './draft.ts'

const STATUS_COUNT = 600
const SUCCESSES = [200, 201, 202, 204]
/** How a form answers a success. */
const REDIRECTS = [302, 303]

/** Builds the rules of one limit. They share everything but their numbers. */
export function ruleMaker(
  name: string,
  written: WrittenLimit,
): (numbers: WrittenNumbers, rate: Rate | undefined) => Rule {
  const settlement = settlementOf(written)
  return (numbers, rate): Rule => ({
    name,
    rate,
    algorithm: written.algorithm ?? 'token-bucket',
    burst: numbers.burst ?? rate?.amount ?? 0,
    maxDelayMs: numbers.maxDelay ?? (written.algorithm === 'leaky-bucket' ? 1000 : 0),
    align: written.align ?? 'clock',
    timeZone: written.timeZone,
    banMs: rate && written.ban,
    concurrent: numbers.concurrent,
    syncMs: written.sync === 'exact' ? undefined : written.sync,
    onStoreFailure: written.onStoreFailure ?? 'local',
    shadow: written.shadow ?? false,
    settlement,
  })
}

function settlementOf({ cost, count, ban }: WrittenLimit): Settlement | undefined {
  const actual = typeof cost === 'object' ? cost.actual : undefined
  // A model that answers with an error has used no tokens.
  const firstFree = actual?.some(({ from }): boolean => from === 'tokens') ? 400 : Infinity
  if (count === undefined)
    return actual && { counts: (status): boolean => status < firstFree, limitsFailures: false, actual }
  const keepsListed = Array.isArray(count)
  const listed = new Uint8Array(STATUS_COUNT)
  for (const status of (keepsListed ? count : count.except).flat()) listed[status] = 1
  const counts = (status: number): boolean => (listed[status] === 1) === keepsListed
  // `2xx` and `except: 304` meter ordinary traffic, where waiting for answers would only turn refusals into a queue.
  const successes = keepsListed ? SUCCESSES : [...SUCCESSES, ...REDIRECTS]
  return { counts, limitsFailures: ban !== undefined || !successes.every(counts), actual }
}

/** Reports the settings at `path` that the limit's algorithm would silently ignore. */
export function checkAlgorithmSettings(draft: Draft, path: Path, settings: WrittenLimit, limit: WrittenLimit): void {
  const algorithm = limit.algorithm ?? 'token-bucket'
  const owners = [
    ['burst', 'token-bucket'],
    ['align', 'fixed-window'],
    ['timeZone', 'fixed-window'],
  ] as const
  for (const [key, owner] of owners) {
    if (settings[key] === undefined || algorithm === owner) continue
    draft.error([...path, key], `${key} has no effect on a ${algorithm}; remove it, or use algorithm: ${owner}`, 'key')
  }
  if (limit.timeZone !== undefined && algorithm === 'fixed-window') checkTimeZone(draft, path, settings)
  if (limit.ban !== undefined && settings.maxDelay && algorithm !== 'leaky-bucket') {
    draft.error(
      [...path, 'maxDelay'],
      'ban starts as soon as a request does not fit, so none could wait; remove one',
      'key',
    )
  }
}

function checkTimeZone(draft: Draft, path: Path, { rate, align }: WrittenLimit): void {
  if (align === 'caller') {
    draft.error(
      [...path, 'timeZone'],
      'timeZone has no effect on windows that start at first use; remove it or align',
      'key',
    )
  }
  for (const one of rate instanceof Map ? rate.values() : [rate]) {
    if (typeof one !== 'object' || one.periodMs % DAY_MS === 0) continue
    draft.error([...path, 'rate'], `timeZone needs a period of whole days, weeks or months, not ${formatRate(one)}`)
  }
}

export function compileCost(
  draft: Draft,
  path: Path,
  written: WrittenLimit['cost'],
): { cost: number | undefined; costByMethod: Map<string, number> } {
  const costByMethod = new Map<string, number>()
  if (typeof written !== 'object') return { cost: written, costByMethod }
  const { default: otherwise, reserve, actual, ...methods } = written
  for (const [method, cost] of Object.entries(methods)) {
    if (typeof cost === 'number') costByMethod.set(method.toUpperCase(), cost)
  }
  const readCost = costByMethod.get('GET')
  if (readCost !== undefined && !costByMethod.has('HEAD')) costByMethod.set('HEAD', readCost)
  if (reserve !== undefined && actual === undefined && draft.isWhole(path)) {
    draft.error(path, `reserve needs actual: ${ACTUAL_COSTS}`)
  }
  if (reserve !== undefined && otherwise !== undefined) {
    draft.error([...path, 'default'], 'expected only one of reserve and default', 'key')
  }
  return { cost: reserve ?? otherwise, costByMethod }
}
