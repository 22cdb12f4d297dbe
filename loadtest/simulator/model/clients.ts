import type { Clock, Random } from '../../../src/clock.ts'
import { seededRandom } from '../../../test/support/random.ts'
import { groupOf, routeOf, type Scenario, type Stream, timeoutMsOf } from '../scenario.ts'
import { pathOf } from './paths.ts'

const DEFAULT_CALLERS = 50
const DEFAULT_THINK_MS = 300
const CONNECTION_GAP_MS = 0.1

export type Result = 'served' | 'shed' | 'failed' | 'gave-up'

/** One call or, for a stream with `steps`, one visit. */
export interface Request {
  readonly stream: Stream
  readonly caller: string
  readonly atMs: number
  result: Result | undefined
  /** From the sending of its last call to the first byte of the body, or to the end if there was none. */
  latencyMs: number
  /** A gateway in shadow mode reported it. */
  wouldShed: boolean
}

export interface CallListener {
  firstByte(): void
  /** The status is 502 if the connection failed. */
  answered(status: number): void
  /** The gateway turned it away. */
  refused(): void
}

/** Carries one call. The listener may hear before it returns. The client calls the result if it gives up. */
export type Transport = (request: Request, path: string, listener: CallListener) => () => void

/** Sends a scenario's traffic. Open-loop arrivals depend on the seed alone, so every contender gets the same ones. */
export class Clients {
  readonly requests: Request[] = []
  #unfinished = 0
  readonly #scenario: Scenario
  readonly #clock: Clock
  readonly #transport: Transport
  /** For draws whose order depends on the answers. */
  readonly #random: Random

  constructor(scenario: Scenario, seed: number, clock: Clock, transport: Transport) {
    this.#scenario = scenario
    this.#clock = clock
    this.#transport = transport
    const seeds = seededRandom(seed)
    const fork = (): Random => seededRandom(Math.floor(seeds() * 2 ** 31))
    this.#random = fork()
    const arrivalRandom = fork()
    for (const stream of scenario.traffic) {
      clock.after(1000 * (stream.from ?? 0), (): void => this.#start(stream, arrivalRandom))
    }
  }

  /** The scenario is over, and every request has its result. */
  get done(): boolean {
    return this.#unfinished === 0 && this.#clock.nowMs() >= 1000 * this.#scenario.seconds
  }

  #start(stream: Stream, random: Random): void {
    const clock = this.#clock
    const startMs = clock.nowMs()
    const endMs = 1000 * (stream.to ?? this.#scenario.seconds)
    if ('burst' in stream) {
      for (let sent = 0; sent < stream.burst; sent++) this.#begin(stream, random)
    } else if ('connections' in stream) {
      const loop = (): void => {
        if (clock.nowMs() < endMs) this.#begin(stream, this.#random, (): unknown => clock.after(stream.pauseMs, loop))
      }
      for (let index = 0; index < stream.connections; index++) clock.after(index * CONNECTION_GAP_MS, loop)
    } else {
      const wait = (): unknown => clock.after((-1000 * Math.log(1 - random())) / stream.rps, arrive)
      const arrive = (): void => {
        if (clock.nowMs() >= endMs) return
        if (random() < rateShare(stream, clock.nowMs() - startMs, endMs - startMs)) this.#begin(stream, random)
        wait()
      }
      wait()
    }
  }

  #begin(stream: Stream, random: Random, onEnd?: () => void): void {
    const caller = `${groupOf(stream)}-${Math.floor(random() * (stream.callers ?? DEFAULT_CALLERS))}`
    const atMs = this.#clock.nowMs()
    const request: Request = { stream, caller, atMs, result: undefined, latencyMs: 0, wouldShed: false }
    this.requests.push(request)
    this.#unfinished++
    let stepsLeft = stream.steps ?? 1
    const step = (): void =>
      this.#call(request, (result): void => {
        if (result === 'served' && --stepsLeft > 0) this.#clock.after(stream.thinkMs ?? DEFAULT_THINK_MS, step)
        else {
          request.result = result
          this.#unfinished--
          onEnd?.()
        }
      })
    step()
  }

  #call(request: Request, onResult: (result: Result) => void): void {
    const { stream } = request
    const expected = this.#scenario.service.statuses?.[routeOf(stream)] ?? 200
    const sentMs = this.#clock.nowMs()
    let state: 'waiting' | 'reading' | 'ended' = 'waiting'
    const firstByte = (): void => {
      if (state !== 'waiting') return
      state = 'reading'
      request.latencyMs = this.#clock.nowMs() - sentMs
      timeout.cancel()
    }
    const end = (result: Result): void => {
      if (state === 'ended') return
      firstByte()
      state = 'ended'
      onResult(result)
    }
    const timeout = this.#clock.after(timeoutMsOf(this.#scenario, stream), (): void => {
      end('gave-up')
      leave()
    })
    const leave = this.#transport(request, pathOf(stream, this.#random), {
      firstByte,
      answered: (status): void => end(status === expected ? 'served' : 'failed'),
      refused: (): void => end('shed'),
    })
  }
}

function rateShare({ shape }: Stream, elapsedMs: number, lengthMs: number): number {
  if (!shape) return 1
  if (shape.kind === 'ramp') return shape.low + ((1 - shape.low) * elapsedMs) / lengthMs
  return Math.floor(elapsedMs / 1000 / shape.seconds) % 2 ? 1 : shape.low
}
