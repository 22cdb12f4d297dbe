import type { IncomingHttpHeaders } from 'node:http'
import type { ActualCost, TokenPart } from '../../policy/model.ts'
import type { Charge } from '../../quota/store.ts'
import type { Classified } from '../request.ts'
import { countsTokens, type Estimate, needsSettling, type Usage } from '../settlement.ts'
import { AnswerTokens } from './answer-tokens.ts'
import { BodyMeter } from './body-meter.ts'
import { asCost } from './figures.ts'
import type { Prompt } from './prompt.ts'

export interface EstimateListener {
  /** A charge of this limit was settled with no final count of its tokens. */
  estimated(limit: string): void
}

/** Undefined for a request whose charges are final. */
export function usageRecordFor(
  { charges }: Classified,
  listener: EstimateListener,
  prompt?: Prompt,
): UsageRecord | undefined {
  return needsSettling(charges) ? new UsageRecord(charges, listener, prompt) : undefined
}

/** Watches a response for what its limits settle by. */
export class UsageRecord implements Usage {
  status = 0
  complete = false
  readonly #bodyPaths: (readonly string[])[]
  readonly #listener: EstimateListener
  readonly #prompt: Prompt | undefined
  readonly #tokens: AnswerTokens | undefined
  readonly #startedMs = performance.now()
  #endedMs: number | undefined
  #headers: IncomingHttpHeaders = {}
  #meter: BodyMeter | undefined
  #promptTokens = 0

  constructor(charges: readonly Charge[], listener: EstimateListener, prompt?: Prompt) {
    const sources = charges.flatMap(({ rule }) => rule.settlement?.actual ?? [])
    this.#bodyPaths = sources.flatMap((source) => (source.from === 'body' ? [source.path] : []))
    this.#tokens = countsTokens(charges) ? new AnswerTokens() : undefined
    this.#listener = listener
    this.#prompt = prompt
  }

  get readsBody(): boolean {
    return this.#bodyPaths.length > 0 || this.#tokens !== undefined
  }

  sawHead(status: number, headers: IncomingHttpHeaders): void {
    this.status = status
    this.#headers = headers
  }

  readonly sawChunk = (chunk: Uint8Array): void => {
    if (!this.readsBody) return
    this.#meter ??= new BodyMeter(this.#bodyPaths, this.#headers['content-encoding'], this.#tokens)
    this.#meter.write(chunk)
  }

  stopClock(): void {
    this.#endedMs ??= performance.now()
  }

  finish(complete: boolean, done: () => void): void {
    this.stopClock()
    const bodyRead = (): void => {
      this.complete = complete || this.#tokens?.isFinished === true
      done()
    }
    const promptRead = (tokens: number): void => {
      this.#promptTokens = tokens
      if (this.#meter) this.#meter.end(bodyRead)
      else bodyRead()
    }
    if (this.#prompt) this.#prompt.measure(promptRead)
    else promptRead(0)
  }

  actual(source: ActualCost): number | undefined {
    switch (source.from) {
      case 'header':
        return asCost(this.#headers[source.name])
      case 'body':
        return this.#meter?.costs.get(source.path)
      case 'tokens':
        return this.#tokens?.reported(source.part)
      case 'seconds':
        return ((this.#endedMs ?? performance.now()) - this.#startedMs) / 1000
    }
  }

  estimate(part: TokenPart): Estimate | undefined {
    const answer = this.#tokens
    // A model that has refused a prompt has not read it.
    if (!answer || this.status >= 400) return undefined
    // An answer with neither text nor an end is in a format that is not known, and may have used any amount.
    const isWhole = this.complete && (answer.isFinished || answer.hasUnreportedText)
    return { tokens: answer.estimate(part, this.#promptTokens), isWhole }
  }

  estimated(limit: string): void {
    this.#listener.estimated(limit)
  }
}
