import { figure } from '../harness/output.ts'
import { median } from '../harness/statistics.ts'

/** How a call ended. A number is a status other than the one that it hoped for. */
export type Result = 'ok' | 'aborted' | 'broken' | 'hung' | 'corrupt' | number

export interface Kind {
  readonly name: string
  readonly isCritical?: boolean
  /** It asks for more than its limit, so it must meet 429s. */
  readonly isOverLimit?: boolean
}

interface Span {
  readonly startMs: number
  readonly endMs: number
}

export interface Ending extends Span {
  readonly kind: Kind
  readonly result: Result
}

export const FAULTS = [
  'reload',
  'Redis kill',
  'surge',
  'replica restart',
  'bad reload',
  'Redis freeze',
  'Redis flush',
  'replica move',
] as const

export interface Fault extends Span {
  readonly name: (typeof FAULTS)[number]
}

export interface Check {
  readonly name: string
  readonly passed: boolean
  readonly found: string
}

/** How long after its cause has gone a gateway may still be shedding. */
const SHEDDING_LINGERS_MS = 2000

/** Reloads, moves and Redis's faults explain nothing: no request may fail for them. */
export function isExplained({ kind, result, startMs, endMs }: Ending, faults: readonly Fault[]): boolean {
  const met = (name: Fault['name'], lingersMs = 0): boolean =>
    faults.some((fault) => fault.name === name && startMs <= fault.endMs + lingersMs && endMs >= fault.startMs)
  if (result === 502 || result === 'broken') return met('replica restart')
  if (result !== 503 || kind.isCritical) return false
  return met('surge', SHEDDING_LINGERS_MS) || met('replica restart', SHEDDING_LINGERS_MS)
}

type Counts = Record<'ok' | 'aborted' | 'limited', number>

/** Counts what went as intended, and keeps the rest to be judged against the faults. */
export class Book {
  readonly counts: ReadonlyMap<Kind, Counts>
  readonly errors: Ending[] = []

  constructor(kinds: readonly Kind[]) {
    this.counts = new Map(kinds.map((kind): [Kind, Counts] => [kind, { ok: 0, aborted: 0, limited: 0 }]))
  }

  add(ending: Ending): void {
    const { kind, result } = ending
    const counts = this.counts.get(kind) as Counts
    if (result === 'ok' || result === 'aborted') counts[result]++
    else if (result === 429 && kind.isOverLimit) counts.limited++
    else this.errors.push(ending)
  }

  unexplained(faults: readonly Fault[]): Ending[] {
    return this.errors.filter((ending): boolean => !isExplained(ending, faults))
  }

  /** A soak in which some traffic never got through, or never met its limit, has shown nothing about it. */
  coverage(): Check {
    const lacking = [...this.counts]
      .filter(([kind, { ok, limited }]): boolean => ok === 0 || (kind.isOverLimit === true && limited === 0))
      .map(([kind]): string => kind.name)
    const found = lacking.length === 0 ? 'all' : `not ${lacking.join(', ')}`
    return { name: 'Each kind was served, and limited if it should be', passed: lacking.length === 0, found }
  }
}

/** A missing figure is NaN, which fails. */
export function isZero(name: string, count: number): Check {
  return { name, passed: count === 0, found: figure(count) }
}

const MIN_SAMPLES = 8

/** The last quarter of a run against its second, the first being warm-up. Medians, so that a surge moves neither. */
export function isFlat(name: string, samplesMb: readonly number[], allowedGrowth: number): Check {
  const quarter = Math.floor(samplesMb.length / 4)
  if (samplesMb.length < MIN_SAMPLES) return { name, passed: false, found: `only ${samplesMb.length} samples` }
  const [early, late] = [median(samplesMb.slice(quarter, 2 * quarter)), median(samplesMb.slice(-quarter))]
  return { name, passed: late <= early * (1 + allowedGrowth), found: `${figure(early, 1)} → ${figure(late, 1)} MB` }
}
