import { percentile, times } from '../harness/statistics.ts'

/** A status, or why none came. */
export type Answer = number | 'timeout' | 'error'

export type Outcome = 'served' | 'limited' | 'shed' | 'timeout' | 'failed'

/** From one second of a run up to another. */
export type Span = readonly [from: number, to: number]

export interface Summary {
  /** What was really sent. */
  readonly offeredRps: number
  /** What the service finished, whether or not its client was still waiting. */
  readonly throughputRps: number
  /** Successes that reached their client in time. */
  readonly goodputRps: number
  /** What became of the calls sent in the span. */
  readonly shares: Readonly<Record<Outcome, number>>
  /** Of served calls alone, since quick refusals would flatter them. */
  readonly p50Ms: number
  readonly p99Ms: number
}

export function outcomeOf(answer: Answer): Outcome {
  if (answer === 'timeout') return 'timeout'
  if (answer === 429) return 'limited'
  if (answer === 503) return 'shed'
  return answer !== 'error' && answer >= 200 && answer < 400 ? 'served' : 'failed'
}

class Second {
  offered = 0
  finished = 0
  good = 0
  readonly outcomes: Record<Outcome, number> = { served: 0, limited: 0, shed: 0, timeout: 0, failed: 0 }
  readonly latenciesMs: number[] = []
}

/** What happened to each group of calls in each second. Times are ms from the start of the run. */
export class Tally {
  readonly #groups = new Map<string, Second[]>()

  sent(group: string, atMs: number): void {
    this.#second(group, atMs).offered++
  }

  finished(group: string, atMs: number): void {
    this.#second(group, atMs).finished++
  }

  ended(group: string, sentAtMs: number, atMs: number, answer: Answer): void {
    const outcome = outcomeOf(answer)
    const second = this.#second(group, sentAtMs)
    second.outcomes[outcome]++
    if (outcome !== 'served') return
    second.latenciesMs.push(atMs - sentAtMs)
    this.#second(group, atMs).good++
  }

  /** Of one group, or of all. */
  summary([from, to]: Span, group?: string): Summary {
    const groups = group === undefined ? [...this.#groups.values()] : [this.#groups.get(group) ?? []]
    const seconds = groups.flatMap((each): Second[] => each.slice(from, to))
    const total = (count: (second: Second) => number): number =>
      seconds.reduce((sum, second): number => sum + count(second), 0)
    const offered = total((second): number => second.offered)
    const share = (outcome: Outcome): number => total((second): number => second.outcomes[outcome]) / offered
    const latenciesMs = seconds.flatMap((second): number[] => second.latenciesMs)
    return {
      offeredRps: offered / (to - from),
      throughputRps: total((second): number => second.finished) / (to - from),
      goodputRps: total((second): number => second.good) / (to - from),
      shares: {
        served: share('served'),
        limited: share('limited'),
        shed: share('shed'),
        timeout: share('timeout'),
        failed: share('failed'),
      },
      p50Ms: percentile(latenciesMs, 50),
      p99Ms: percentile(latenciesMs, 99),
    }
  }

  /** A point for each second, at its middle. */
  series(seconds: number, read: (summary: Summary) => number, group?: string): [number, number][] {
    return times(seconds, (at): [number, number] => [at + 0.5, read(this.summary([at, at + 1], group))])
  }

  #second(group: string, atMs: number): Second {
    const seconds = this.#groups.get(group) ?? []
    this.#groups.set(group, seconds)
    const index = Math.floor(atMs / 1000)
    seconds[index] ??= new Second()
    return seconds[index]
  }
}
