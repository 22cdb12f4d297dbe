import TinyQueue from 'tinyqueue'
import type { Clock, Timer } from './clock.ts'

interface Appointment {
  readonly atMs: number
  /** Breaks ties, so that timers due together run in the order they were set. */
  readonly order: number
  run: (() => void) | undefined
}

/** A clock that moves only when told to, running each timer at exactly its time. */
export class VirtualClock implements Clock {
  readonly #appointments = new TinyQueue<Appointment>([], (a, b): number => a.atMs - b.atMs || a.order - b.order)
  readonly #originUnixMs: number
  #nowMs = 0
  #scheduled = 0

  constructor(originUnixMs = 0) {
    this.#originUnixMs = originUnixMs
  }

  nowMs(): number {
    return this.#nowMs
  }

  unixMs(): number {
    return this.#originUnixMs + this.#nowMs
  }

  after(delayMs: number, run: () => void): Timer {
    const appointment: Appointment = { atMs: this.#nowMs + Math.max(0, delayMs), order: this.#scheduled++, run }
    this.#appointments.push(appointment)
    return {
      cancel(): void {
        appointment.run = undefined
      },
    }
  }

  advance(durationMs: number): void {
    const endMs = this.#nowMs + durationMs
    for (let next = this.#appointments.peek(); next && next.atMs <= endMs; next = this.#appointments.peek()) {
      this.#appointments.pop()
      this.#nowMs = next.atMs
      next.run?.()
    }
    this.#nowMs = endMs
  }
}
