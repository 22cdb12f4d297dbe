import type { Pressure } from '../measure/reading.ts'
import type { Reason } from '../status.ts'
import { LIMIT, PACING } from '../tuning.ts'
import { Collapse, type Stalling } from './collapse.ts'
import { Pacer } from './pacer.ts'
import { Silence } from './silence.ts'
import type { State } from './state.ts'

/** What the watchdog needs of its bottleneck. */
interface Watched extends Stalling {
  readonly state: State
  readonly pressure: Pressure
  enter(state: State, reason: Reason): void
}

/** Takes a bottleneck over while it has no answers to measure: in a stall, or once its load has gone. */
export class Watchdog {
  readonly #watched: Watched
  readonly #silence: Silence
  readonly #collapse = new Collapse()
  /** When it last had a call in flight or a request waiting. */
  #busyMs = 0

  constructor(watched: Watched) {
    this.#watched = watched
    this.#silence = new Silence(watched.routes)
  }

  /** Call it at each tick. Returns whether the search for a limit must wait. */
  interrupts(nowMs: number): boolean {
    const { state, capacity, reading, pressure } = this.#watched
    const open = state.name === 'open'
    this.#silence.update(open, nowMs)
    if (reading.inFlight > 0 || pressure.throttled) this.#busyMs = nowMs
    // With nothing left to send, the calls that were lost were only the tail of a burst.
    else if (open) this.#silence.forget()

    // With no calls a probe or a stall cannot end, and its low limit would starve the next burst.
    if (!open && !capacity && nowMs - this.#busyMs > LIMIT.idleMs) this.#open('load-passed')
    else if (state.name === 'stalled') this.#watchStall(state, nowMs)
    else if (this.#silence.isStall(reading.unloadedMs, nowMs)) this.#stall(nowMs)
    else return false
    return true
  }

  #stall(nowMs: number): void {
    const capacity = this.#collapse.capacityAfter(this.#watched, nowMs)
    const resume: State = capacity ? { name: 'limited', capacity } : { name: 'suspected', limit: PACING.spareSlots }
    this.#watched.enter({ name: 'stalled', sinceMs: nowMs, resume }, 'no-answers')
  }

  #watchStall({ sinceMs, resume }: State & { name: 'stalled' }, nowMs: number): void {
    if (this.#silence.broken) {
      for (const route of this.#watched.routes) {
        route.resume(nowMs)
        // It may have come back smaller.
        route.peakWorkers = 0
      }
      this.#collapse.countResumed(nowMs)
      this.#watched.enter(resume, 'answers-resumed')
    } else if (nowMs - sinceMs > LIMIT.stallMs && this.#silence.accept()) {
      this.#open('never-answers')
    }
  }

  #open(reason: Reason): void {
    this.#watched.enter({ name: 'open', pacer: new Pacer() }, reason)
  }
}
