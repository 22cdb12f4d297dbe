import type { IncomingHttpHeaders } from 'node:http'
import type { ActualCost } from '../../policy/model.ts'
import type { Charge } from '../../quota/store.ts'
import type { Classified } from '../request.ts'
import { needsSettling, type Usage } from '../settlement.ts'
import { asCost, BodyMeter } from './body-meter.ts'

/** Undefined for a request whose charges are final. */
export function usageRecordFor({ charges }: Classified): UsageRecord | undefined {
  return needsSettling(charges) ? new UsageRecord(charges) : undefined
}

/** Watches a response for what its limits settle by. */
export class UsageRecord implements Usage {
  status = 0
  complete = false
  readonly #bodyPaths: (readonly string[])[]
  readonly #startedMs = performance.now()
  #endedMs: number | undefined
  #headers: IncomingHttpHeaders = {}
  #meter: BodyMeter | undefined

  constructor(charges: readonly Charge[]) {
    this.#bodyPaths = charges.flatMap(({ rule: { settlement } }) =>
      settlement?.actual?.from === 'body' ? [settlement.actual.path] : [],
    )
  }

  get readsBody(): boolean {
    return this.#bodyPaths.length > 0
  }

  sawHead(status: number, headers: IncomingHttpHeaders): void {
    this.status = status
    this.#headers = headers
    if (this.readsBody) this.#meter = new BodyMeter(this.#bodyPaths, headers)
  }

  sawChunk(chunk: Buffer): void {
    this.#meter?.write(chunk)
  }

  stopClock(): void {
    this.#endedMs ??= performance.now()
  }

  finish(complete: boolean, done: () => void): void {
    this.complete = complete
    this.stopClock()
    if (this.#meter) this.#meter.end(done)
    else done()
  }

  actual(source: ActualCost): number | undefined {
    switch (source.from) {
      case 'header':
        return asCost(this.#headers[source.name])
      case 'body':
        return this.#meter?.costs.get(source.path)
      case 'seconds':
        return ((this.#endedMs ?? performance.now()) - this.#startedMs) / 1000
    }
  }
}
