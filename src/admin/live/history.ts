import type { Clock } from '../../clock.ts'
import type { UpstreamLoad } from '../../shedding/work.ts'
import { quantileMs } from '../../telemetry/latency-histogram.ts'
import type { ClassTally, LimitTally, Tally } from '../../telemetry/tally.ts'
import type { ClassSample, Counts, Sample } from './dashboard-state.ts'
import { type Fate, REFUSED } from './fates.ts'

const MAX_SAMPLES = 300
/** Most classes of most upstreams are idle, and share this. */
const IDLE: ClassSample = { counts: {}, p99Ms: null }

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
  /** By upstream name, oldest first. */
  #samples = new Map<string, Sample[]>()
  /** The totals at the last sample. What a reload removes from the tally goes from here too. */
  readonly #classesBefore = new WeakMap<ClassTally, { reports: number; totals: Counts; latencies: Float64Array }>()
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
    const moment = { unixMs: this.#clock.unixMs(), seconds, refusalsByLimit: this.#limitCounts() }
    const before = this.#samples
    this.#samples = new Map()
    for (const { upstream, share, inFlight, queued } of loads) {
      const classes = this.#tally.upstreams.get(upstream)?.map((now): ClassSample => this.#classSample(now))
      if (!classes) continue
      const samples = before.get(upstream) ?? []
      const limit = Number.isFinite(share) ? tenths(share) : null
      if (samples.push({ ...moment, classes, limit, inFlight, queued }) > MAX_SAMPLES) samples.shift()
      this.#samples.set(upstream, samples)
    }
  }

  /** Oldest first. */
  latest(upstream: string, most = MAX_SAMPLES): Sample[] {
    return this.#samples.get(upstream)?.slice(-most) ?? []
  }

  /** Over all upstreams and classes. */
  latestRates(): { servedRps: number; refusedRps: number } {
    const latest = [...this.#samples.values()].flatMap((samples): Sample[] => samples.slice(-1))
    const rps = (fates: readonly Fate[]): number => {
      let total = 0
      for (const { classes, seconds } of latest) {
        for (const { counts } of classes) for (const fate of fates) total += (counts[fate] ?? 0) / seconds
      }
      return tenths(total)
    }
    return { servedRps: rps(['served']), refusedRps: rps(REFUSED) }
  }

  #classSample(now: ClassTally): ClassSample {
    const before = this.#classesBefore.get(now)
    const reports = Object.values(now.outcomes).reduce((sum, count): number => sum + count, now.shadowShed)
    if (reports === (before?.reports ?? 0)) return IDLE
    const totals = totalsOf(now)
    this.#classesBefore.set(now, { reports, totals, latencies: now.latency.counts.slice() })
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
