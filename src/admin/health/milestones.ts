import { REASONS, type UpstreamStatus } from '../../shedding/status.ts'
import type { Milestone } from '../live/dashboard-state.ts'
import type { Facts } from './diagnose.ts'

const MAX_KEPT = 30

/** The changes that explain an incident: the start, a new policy, and a limit that is found or lifted. */
export class Milestones {
  /** Oldest first. */
  readonly all: Milestone[] = []
  #policyDigest: string | undefined
  /** The bottlenecks that have a limit. A probe does not end one, or routine probes would fill the list. */
  #limited = new Set<string>()

  constructor(startedUnixMs: number) {
    this.#add(startedUnixMs, 'This gateway started')
  }

  record({ unixMs, policyDigest, upstreams }: Facts): void {
    this.#policyDigest ??= policyDigest
    if (policyDigest !== this.#policyDigest) this.#add(unixMs, `Policy ${policyDigest} came into force`)
    this.#policyDigest = policyDigest
    this.#limited = new Set(upstreams.flatMap((status): string[] => this.#recordLimits(status, unixMs)))
  }

  #recordLimits({ upstream, bottlenecks, events }: UpstreamStatus, unixMs: number): string[] {
    return bottlenecks.flatMap(({ id, state, limit }): string[] => {
      const name = `Bottleneck ${id} of ${upstream}`
      const was = this.#limited.has(name)
      const is = state === 'limited' || (was && state !== 'open')
      if (is !== was) {
        const change = events.findLast((event): boolean => event.kind === 'bottleneck' && event.id === id)
        const what = is ? `is limited to ${limit} calls at once` : 'is no longer limited'
        this.#add(unixMs, `${name} ${what}${change ? `. ${REASONS[change.reason]}` : ''}`)
      }
      return is ? [name] : []
    })
  }

  #add(unixMs: number, text: string): void {
    if (this.all.push({ unixMs, text }) > MAX_KEPT) this.all.shift()
  }
}
