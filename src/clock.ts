/** Time is an argument, so that the same code runs live, in `replay` and in virtual-time tests. */
export interface Clock {
  /** Monotonic, from an arbitrary origin. For durations. */
  nowMs(): number
  /** Wall time. For calendars and anything that another process reads. */
  unixMs(): number
  after(delayMs: number, run: () => void): Timer
}

export interface Timer {
  cancel(): void
}

/** Uniform in [0, 1). */
export type Random = () => number

/** Its timers never keep the process alive: open servers do that. */
export const systemClock: Clock = {
  nowMs: (): number => performance.now(),
  unixMs: Date.now,
  after(delayMs: number, run: () => void): Timer {
    const timeout = setTimeout(run, delayMs).unref()
    return { cancel: (): void => clearTimeout(timeout) }
  },
}

export function every(clock: Clock, intervalMs: number, run: () => void): Timer {
  const tick = (): void => {
    timer = clock.after(intervalMs, tick)
    run()
  }
  let timer = clock.after(intervalMs, tick)
  return { cancel: (): void => timer.cancel() }
}
