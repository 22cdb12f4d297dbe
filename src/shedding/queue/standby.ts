import { PRIORITIES } from '../../policy/priority.ts'
import { sum } from '../average.ts'
import type { Route } from '../measure/route.ts'
import { ClassQueue, type Waiter } from './class-queue.ts'

type InDoubt = (route: Route, nowMs: number) => boolean

/** Requests that their class has no room for, and that wait because their routes may have nothing to do with its queue. */
export class Standby {
  // Only a few get a slot, and the newest have the most patience left.
  readonly #classes = PRIORITIES.map((): ClassQueue => Object.assign(new ClassQueue(), { newestFirst: true }))
  readonly #inDoubt: InDoubt

  constructor(inDoubt: InDoubt) {
    this.#inDoubt = inDoubt
  }

  get size(): number {
    return sum(this.#classes, ({ size }): number => size)
  }

  queueOf({ rank }: Route): ClassQueue {
    return this.#classes[rank] as ClassQueue
  }

  placeFor(route: Route, level: number, nowMs: number): ClassQueue | undefined {
    const queue = this.queueOf(route)
    return this.#inDoubt(route, nowMs) && queue.hasRoomFor(level) ? queue : undefined
  }

  /** The first in the order of classes that `mayStart` accepts. */
  next(mayStart: (waiter: Waiter) => boolean): Waiter | undefined {
    return this.#classes.find((queue): boolean => queue.size > 0 && mayStart(queue.next as Waiter))?.next
  }

  /** Takes those who have waited too long, and those whose routes are no longer in doubt. */
  takeExpired(timeoutMs: number, nowMs: number): Waiter[] {
    const expired = ({ route, work, sinceMs }: Waiter): boolean =>
      !this.#inDoubt(route, nowMs) || nowMs - sinceMs > (work.timeoutMs ?? timeoutMs)
    return this.#classes.flatMap((queue): Waiter[] => queue.take(expired))
  }
}
