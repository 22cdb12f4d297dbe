import { VirtualClock } from '../../src/virtual-clock.ts'

/**
 * A virtual clock that follows real time. Each timer sees the exact time for which it was set, so a late turn of the
 * event loop delays a model's answers but takes nothing from its capacity.
 */
export class PacedClock extends VirtualClock {
  /** The furthest that it has been behind real time. */
  lagMs = 0
  #startMs: number | undefined

  /** Time stands still until this is called, and again once `isOver` says so. */
  run(isOver: () => boolean): Promise<void> {
    this.#startMs = performance.now()
    return new Promise((resolve): void => {
      const timer = setInterval((): void => {
        this.catchUp()
        if (!isOver()) return
        clearInterval(timer)
        this.#startMs = undefined
        resolve()
      }, 1)
    })
  }

  /** Call it before telling a model of anything that came from a socket. */
  catchUp(): void {
    if (this.#startMs === undefined) return
    const behindMs = performance.now() - this.#startMs - this.nowMs()
    this.lagMs = Math.max(this.lagMs, behindMs)
    this.advance(behindMs)
  }
}
