import type { Random } from '../../../src/clock.ts'
import type { PoolSettings } from '../scenario.ts'

export interface Job {
  readonly route: string
  /** Work besides the route's own. */
  readonly extraMs?: number
  started?(): void
  /** Its work is done, but it keeps its worker until it calls `release`. */
  worked(release: () => void): void
}

/** Like most real servers, a pool finishes work whose client has left. */
export interface Pool {
  /** Calls that wait or are being worked on. */
  readonly present: number
  submit(job: Job): void
  /** Drops a job if its work has not started. */
  withdraw(job: Job): void
  change(settings: Partial<PoolSettings>): void
}

const DEFAULT_SIGMA = 0.3

/** Log-normal, with the route's mean. `working` and `present` include the job itself. */
export function drawWorkMs(settings: PoolSettings, job: Job, working: number, present: number, random: Random): number {
  const { serviceMs, workers, sigma = DEFAULT_SIGMA, slowBy = 1, addedMs = 0, thrash = 0, batching } = settings
  const meanMs = serviceMs[job.route]
  if (meanMs === undefined) throw new Error(`The scenario gives no serviceMs for the route "${job.route}".`)
  const crowding = 1 + thrash * Math.max(0, present / workers - 1)
  const batch = batching ? (1 + Math.min(1, working / workers)) / 2 : 1
  return (job.extraMs ?? 0) + addedMs + logNormal(slowBy * crowding * batch * meanMs, sigma, random)
}

export function logNormal(mean: number, sigma: number, random: Random): number {
  const gaussian = Math.sqrt(-2 * Math.log(1 - random())) * Math.sin(2 * Math.PI * random())
  return mean * Math.exp(sigma * (gaussian - sigma / 2))
}
