import type { Clock, Random } from '../../../src/clock.ts'
import type { Scenario, ServiceEvent } from '../scenario.ts'
import type { Pool } from './pool.ts'
import { createPool, Replica } from './replica.ts'

/** A scenario's replicas and dependencies, which change at the times that it declares. */
export class Service {
  readonly replicas: readonly Replica[]
  readonly dependencies = new Map<string, Pool>()

  constructor(scenario: Scenario, clock: Clock, random: Random) {
    const byRoute = new Map<string, Pool>()
    for (const [name, settings] of Object.entries(scenario.dependencies ?? {})) {
      const pool = createPool(settings, clock, random)
      this.dependencies.set(name, pool)
      for (const route of Object.keys(settings.serviceMs)) byRoute.set(route, pool)
    }
    const dependencyOf = (route: string): Pool | undefined => byRoute.get(route)
    this.replicas = (scenario.replicas ?? [{}]).map(
      (differences): Replica => new Replica({ ...scenario.service, ...differences }, dependencyOf, clock, random),
    )
    for (const event of scenario.serviceEvents ?? []) clock.after(1000 * event.at, (): void => this.#apply(event))
  }

  /** Calls that have a worker or wait for one, on all replicas. */
  get present(): number {
    return this.replicas.reduce((total, replica): number => total + replica.present, 0)
  }

  #apply(event: ServiceEvent): void {
    if ('dependency' in event) this.dependencies.get(event.dependency)?.change(event.change)
    else if (event.replica !== undefined) this.replicas[event.replica]?.change(event.service)
    else for (const replica of this.replicas) replica.change(event.service)
  }
}
