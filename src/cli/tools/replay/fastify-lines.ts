import { isAccessLine } from '../../../telemetry/logs/access-line.ts'
import { type JsonObject, textOf } from '../json.ts'

export const FASTIFY_ARRIVAL = 'incoming request'

/** Many services rename pino's `msg` for their log collector. */
export const messageOf = ({ msg, message }: JsonObject): unknown => msg ?? message

/** A request is taken without its answer once this many others have begun. */
const MAX_HELD = 20_000

interface Held {
  readonly lineNumber: number
  readonly startMs: number
  readonly record: Record<string, unknown>
}

interface Span {
  fromMs: number
  toMs: number
}

/** Fastify logs a request as it arrives and again as it ends. This joins the two, in the order of arrival. */
export class FastifyLines {
  readonly #emit: (record: JsonObject, lineNumber: number) => void
  readonly #held: Held[] = []
  readonly #byId = new Map<string, Held>()
  /** A service with `server.accessLog` logs each request twice over. By host, when Spillway's lines stand for both. */
  readonly #covered = new Map<string, Span>()

  constructor(emit: (record: JsonObject, lineNumber: number) => void) {
    this.#emit = emit
  }

  /** Whether a line is worth parsing for `take`. */
  mayConcern(text: string): boolean {
    return text.includes('"reqId"') || (this.#held.length > 0 && text.includes('"outcome"'))
  }

  /** False for a line that is not about a request of Fastify's. */
  take(record: JsonObject, lineNumber: number): boolean {
    if (isAccessLine(record)) {
      const endMs = Date.parse(record.time)
      const host = textOf(record.hostname)
      const span = this.#covered.get(host) ?? { fromMs: Infinity, toMs: 0 }
      if (endMs - record.durationMs < span.fromMs) span.fromMs = endMs - record.durationMs
      if (endMs > span.toMs) span.toMs = endMs
      this.#covered.set(host, span)
      return false
    }
    if (messageOf(record) === FASTIFY_ARRIVAL) {
      const startMs = new Date(record.time as string | number).getTime()
      const held = { lineNumber, startMs, record: { ...record, start_time: record.time } }
      this.#byId.set(idOf(record), held)
      if (this.#held.push(held) >= 2 * MAX_HELD) this.release(MAX_HELD)
      return true
    }
    // The line of an error repeats the request, and must not count as another.
    const held = this.#byId.get(idOf(record))
    if (held && 'responseTime' in record)
      Object.assign(held.record, { res: record.res, responseTime: record.responseTime })
    return held !== undefined
  }

  release(count = Infinity): void {
    for (const held of this.#held.splice(0, count)) {
      const { record, lineNumber } = held
      if (this.#byId.get(idOf(record)) === held) this.#byId.delete(idOf(record))
      if (!this.#isCovered(held)) this.#emit(record, lineNumber)
    }
  }

  /** A line that names no host may be of any. */
  #isCovered({ record, startMs }: Held): boolean {
    const host = textOf(record.hostname)
    const spans = host ? [this.#covered.get(host), this.#covered.get('')] : [...this.#covered.values()]
    // Both clocks are rounded to the millisecond.
    const endMs = startMs + (Number(record.responseTime) || 0) + 2
    return spans.some((span): boolean => span !== undefined && endMs >= span.fromMs && startMs <= span.toMs)
  }
}

/** Every process counts its requests from `req-1`. */
function idOf({ hostname, pid, reqId }: JsonObject): string {
  return JSON.stringify([hostname, pid, reqId])
}
