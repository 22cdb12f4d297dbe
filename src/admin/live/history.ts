import type { Clock } from '../../clock.ts'
import type { UpstreamLoad } from '../../shedding/work.ts'
import { quantileMs } from '../../telemetry/latency-histogram.ts'
import type { ClassTally, LimitTally, Tally } from '../../telemetry/tally.ts'
import type { ClassSample, Counts, Fate, Sample, UpstreamSample } from './dashboard-state.ts'

const MAX_MOMENTS = 300

interface Moment extends Pick<Sample, 'unixMs' | 'seconds' | 'refusalsByLimit'> {
  readonly upstreams: ReadonlyMap<string, UpstreamSample>
}

function tenths(value: number): number {
  return Math.round(value * 10) / 10
}

function totalsOf({ outcomes: { shed: _, ...outcomes }, shed, shadowShed }: ClassTally): Required<Counts> {
  return { ...outcomes, shed_upstream: shed.upstream, shed_gateway: shed.gateway, shed_cap: shed.cap, shadowShed }
}

/** The last few minutes, second by second, so that the dashboard opens on what has just happened. */
export class History {
  readonly #tally: Tally
  readonly #clock: Clock
  readonly #moments: Moment[] = []
  /** The totals at the last sample. What a reload removes from the tally goes from here too. */
  readonly #classesBefore = new WeakMap<ClassTally, { totals: Counts; latencies: Float64Array }>()
  readonly #limitsBefore = new WeakMap<LimitTally, LimitTally>()
  #sampledAtMs: number

  constructor(tally: Tally, clock: Clock) {
    this.#tally = tally
    this.#clock = clock
    this.#sampledAtMs = clock.nowMs()
  }

  sample(loads: readonly UpstreamLoad[]): void {
    const nowMs = this.#clock.nowMs()
    const seconds = Math.round(nowMs - this.#sampledAtMs) / 1000
    this.#sampledAtMs = nowMs
    const upstreams = new Map<string, UpstreamSample>()
    for (const { upstream, share, inFlight, queued } of loads) {
      const classes = this.#tally.upstreams.get(upstream)?.map((now): ClassSample => this.#classSample(now))
      const limit = Number.isFinite(share) ? tenths(share) : null
      if (classes) upstreams.set(upstream, { classes, limit, inFlight, queued })
    }
    this.#moments.push({ unixMs: this.#clock.unixMs(), seconds, upstreams, refusalsByLimit: this.#limitCounts() })
    if (this.#moments.length > MAX_MOMENTS) this.#moments.shift()
  }

  /** Oldest first. */
  latest(upstream: string, most = MAX_MOMENTS): Sample[] {
    return this.#moments.slice(-most).flatMap(({ upstreams, ...moment }): Sample[] => {
      const sample = upstreams.get(upstream)
      return sample ? [{ ...moment, ...sample }] : []
    })
  }

  /** Over all upstreams and classes. */
  latestRates(): { servedRps: number; refusedRps: number } {
    const { upstreams, seconds = 1 } = this.#moments.at(-1) ?? {}
    const rps = (...fates: Fate[]): number => {
      let total = 0
      for (const { classes } of upstreams?.values() ?? []) {
        for (const { counts } of classes) for (const fate of fates) total += counts[fate] ?? 0
      }
      return tenths(total / seconds)
    }
    return {
      servedRps: rps('served'),
      refusedRps: rps('shed_upstream', 'shed_gateway', 'shed_cap', 'over_quota', 'denied', 'store_unavailable'),
    }
  }

  #classSample(now: ClassTally): ClassSample {
    const totals = totalsOf(now)
    const before = this.#classesBefore.get(now)
    this.#classesBefore.set(now, { totals, latencies: now.latency.counts.slice() })
    const counts: Counts = {}
    for (const name of Object.keys(totals) as (keyof Counts)[]) {
      const count = totals[name] - (before?.totals[name] ?? 0)
      if (count > 0) counts[name] = count
    }
    const latencies = now.latency.counts.map((count, bucket): number => count - (before?.latencies[bucket] ?? 0))
    const p99Ms = quantileMs(latencies, 0.99)
    return { counts, p99Ms: p99Ms && tenths(p99Ms) }
  }

  #limitCounts(): [string, number][] {
    const counts: [string, number][] = []
    for (const [name, now] of this.#tally.limits) {
      const { enforced, shadow } = this.#limitsBefore.get(now) ?? { enforced: 0, shadow: 0 }
      if (now.enforced > enforced) counts.push([name, now.enforced - enforced])
      if (now.shadow > shadow) counts.push([`${name} (shadow)`, now.shadow - shadow])
      this.#limitsBefore.set(now, { ...now })
    }
    return counts
  }
}
