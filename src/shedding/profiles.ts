import { Profile } from './profile.ts'

/** All of one upstream's profiles. */
export class Profiles {
  /** Those with recent calls. The work of a tick depends on these alone, however many endpoints the policy has. */
  readonly active = new Set<Profile>()
  /** By endpoint name, then rank. */
  readonly #all = new Map<string, Profile[]>()

  of(endpoint: string, rank: number): Profile {
    let byRank = this.#all.get(endpoint)
    if (!byRank) {
      byRank = []
      this.#all.set(endpoint, byRank)
    }
    byRank[rank] ??= new Profile()
    return byRank[rank]
  }

  /** Forgets the endpoints that a new policy no longer has. */
  retain(endpoints: ReadonlySet<string>): void {
    for (const [name, byRank] of this.#all) {
      if (!endpoints.has(name) && !byRank.some((profile): boolean => this.active.has(profile))) this.#all.delete(name)
    }
  }

  /** Each endpoint's baseline, over all classes. */
  unloadedMs(): Map<string, number> {
    const result = new Map<string, number>()
    for (const [name, byRank] of this.#all) {
      let count = 0
      let sumMs = 0
      for (const { baseline } of Object.values(byRank)) {
        count += baseline.count
        sumMs += baseline.count * baseline.meanMs
      }
      if (count > 0) result.set(name, sumMs / count)
    }
    return result
  }
}
