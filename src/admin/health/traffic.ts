import { PRIORITIES, type Priority, RANK } from '../../policy/priority.ts'
import type { ClassSample, Counts, Sample } from '../live/dashboard-state.ts'
import { ADMITTED, type Fate } from '../live/fates.ts'

export const RECENT_SAMPLES = 5
export const JUDGED_SAMPLES = 60
const ENOUGH_REQUESTS = 20

type Names = readonly (keyof Counts)[]

/** What became of the requests of some seconds. */
export class Traffic {
  readonly #byRank = PRIORITIES.map((): Counts => ({}))

  /** Of the last few seconds, over one or more upstreams. */
  static recent(...upstreams: (readonly Sample[])[]): Traffic {
    const traffic = new Traffic()
    for (const samples of upstreams) for (const sample of samples.slice(-RECENT_SAMPLES)) traffic.#add(sample)
    return traffic
  }

  /** Reaches further back while the upstream, or the class that is named, has had too few requests to judge by. */
  static enough(samples: readonly Sample[], priority?: Priority): Traffic {
    const traffic = new Traffic()
    let admitted = 0
    for (let age = 0; age < Math.min(samples.length, JUDGED_SAMPLES); age++) {
      if (age >= RECENT_SAMPLES && admitted >= ENOUGH_REQUESTS) break
      if (traffic.#add(samples[samples.length - 1 - age] as Sample)) admitted = traffic.count(ADMITTED, priority)
    }
    return traffic
  }

  count(names: Names, priority?: Priority): number {
    let total = 0
    for (const [rank, counts] of this.#byRank.entries()) {
      if (priority === undefined || rank === RANK[priority]) for (const name of names) total += counts[name] ?? 0
    }
    return total
  }

  /** Zero when there was no such request. */
  share(part: Names, whole: Names, priority?: Priority): number {
    return this.count(part, priority) / Math.max(1, this.count(whole, priority))
  }

  /** The classes that had any, the highest first. */
  classesWith(part: Names): Priority[] {
    return PRIORITIES.filter((priority): boolean => this.count(part, priority) > 0)
  }

  /** Who is affected, as in `4% of background, 100% of bulk`. */
  byClass(part: Names, whole: Names): string {
    return this.classesWith(part)
      .map((priority): string => `${percent(this.share(part, whole, priority))} of ${priority}`)
      .join(', ')
  }

  /** False for a second with no requests. A quiet upstream adds a minute of those each second, so this allocates nothing. */
  #add({ classes }: Sample): boolean {
    let hasAny = false
    for (let rank = 0; rank < classes.length; rank++) {
      const total = this.#byRank[rank] as Counts
      const { counts } = classes[rank] as ClassSample
      for (const key in counts) {
        const name = key as Fate
        total[name] = (total[name] ?? 0) + (counts[name] as number)
        hasAny = true
      }
    }
    return hasAny
  }
}

/** Never rounds some to none, or most to all. */
export function percent(share: number): string {
  return share < 0.01 ? 'under 1%' : `${share < 1 ? Math.min(99, Math.round(100 * share)) : 100}%`
}
