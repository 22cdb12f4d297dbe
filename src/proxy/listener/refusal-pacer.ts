import { Yallist } from 'yallist'
import type { Clock } from '../../clock.ts'

/** This many refusals take about half of a 30 ms turn. Fewer leave enough time for admitted requests. */
const FLOOD_PER_TURN = 384
/** A flood must last this long, so that the refusals that follow one pause are not held. */
const FLOOD_MS = 250
/** A few milliseconds of work, so a gateway with time to spare holds nothing for long. */
const RELEASED_PER_TURN = 64
/** Under the second that impatient clients wait, since one that gives up comes back on a new connection. */
const MAX_HOLD_MS = 750

/**
 * Keeps a flood's refusals from taking all of the gateway's time, by sending them late. A client cannot use a connection
 * until it has its answer, so the flood slows down, and every request that does come is still read at once.
 */
export class RefusalPacer {
  readonly #clock: Clock
  readonly #held = new Yallist<{ send: () => void; dueMs: number }>()
  #thisTurn = 0
  #turnEndedMs = 0
  #turnEnd: NodeJS.Immediate | undefined
  /** When the turns that have each had too many refusals began. */
  #floodMs: number | undefined

  constructor(clock: Clock) {
    this.#clock = clock
  }

  /** Counts a refusal, and returns whether it must be held. */
  mustHold(): boolean {
    if (this.#held.length > 0) return true
    this.#turnEnd ??= setImmediate(this.#endTurn)
    if (++this.#thisTurn <= FLOOD_PER_TURN) return false
    this.#floodMs ??= this.#clock.nowMs()
    return this.#clock.nowMs() - this.#floodMs > FLOOD_MS
  }

  hold(send: () => void): void {
    this.#held.push({ send, dueMs: this.#clock.nowMs() + MAX_HOLD_MS })
  }

  readonly #endTurn = (): void => {
    const held = this.#held
    const nowMs = this.#clock.nowMs()
    // At an even pace, or the flood would come back in waves that each shed the higher classes too.
    const quota = Math.max(RELEASED_PER_TURN, (held.length * (nowMs - this.#turnEndedMs)) / MAX_HOLD_MS)
    this.#turnEndedMs = nowMs
    for (let sent = 0; held.head && (sent < quota || held.head.value.dueMs <= nowMs); sent++) held.shift()?.send()
    const flooded = this.#thisTurn > FLOOD_PER_TURN
    if (!flooded) this.#floodMs = undefined
    this.#thisTurn = 0
    // A turn with no refusal must end a flood too.
    this.#turnEnd = flooded || held.length > 0 ? setImmediate(this.#endTurn) : undefined
  }
}
