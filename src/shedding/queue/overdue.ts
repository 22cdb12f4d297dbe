import { OVERDUE, QUEUE } from '../tuning.ts'
import type { ClassQueue, Waiter } from './class-queue.ts'
import { MID_VISIT } from './usage.ts'

interface Passable {
  readonly queue: ClassQueue
  /** The wait that it has all the time, with no lower class passing it. */
  standingMs: number
  /** Until then, part of its wait may come from having been passed. */
  passedUntilMs: number
}

/**
 * Lets a request that one common queue would long have served go out of turn. Clients that wait for their answers, such
 * as a pool of workers, fill any number of slots without overloading the service, and would starve the classes below.
 * They also slow down when they are passed. Other traffic does not, so its wait grows, and it is passed no further.
 */
export class Overdue {
  readonly #classes: readonly Passable[]
  /** Requests from before this are overdue. Undefined while there are none. */
  #beforeMs: number | undefined

  constructor(queues: readonly ClassQueue[]) {
    this.#classes = queues.map((queue): Passable => ({ queue, standingMs: 0, passedUntilMs: -Infinity }))
  }

  /** `backlogMs` is the wait with no gateway. */
  tick(backlogMs: number, elapsedMs: number, nowMs: number): void {
    const overdueMs = Math.max(OVERDUE.minMs, OVERDUE.backlogs * backlogMs)
    this.#beforeMs = undefined
    for (const each of this.#classes) {
      const waitMs = each.queue.waitMs(nowMs)
      if (waitMs > overdueMs) this.#beforeMs = nowMs - overdueMs
      if (nowMs > each.passedUntilMs)
        each.standingMs = Math.min(waitMs, each.standingMs + OVERDUE.standingGrowth * elapsedMs)
    }
  }

  /** Who gets the slot whose turn is `next`'s. */
  choose(next: Waiter, nowMs: number): Waiter {
    if (this.#beforeMs === undefined) return next
    let [chosen, beforeMs] = [next, this.#beforeMs]
    for (const each of this.#classes.slice(next.route.rank)) {
      const { oldest, next: first } = each.queue
      if (oldest && first && oldest.sinceMs < beforeMs)
        [chosen, beforeMs] = [mayPass(oldest, first) ? oldest : first, oldest.sinceMs]
      // No other class goes before a critical request.
      if (next.route.rank === 0 || !bearsPassing(each, nowMs)) break
    }
    for (const each of this.#classes.slice(next.route.rank, chosen.route.rank))
      each.passedUntilMs = nowMs + QUEUE.memoryMs
    return chosen
  }
}

/** A heavy caller still waits for the light ones of its class, and a newcomer for those in the middle of a visit. */
function mayPass({ level }: Waiter, first: Waiter): boolean {
  return level - first.level <= (first.level === MID_VISIT ? 0 : OVERDUE.levels)
}

function bearsPassing({ queue, standingMs, passedUntilMs }: Passable, nowMs: number): boolean {
  const gain = nowMs > passedUntilMs ? 1 : OVERDUE.gain
  return !queue.hasLost && queue.waitMs(nowMs) <= gain * standingMs + QUEUE.shortWaitMs
}
