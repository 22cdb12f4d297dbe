import { hostname } from 'node:os'
import type { Refusal, RefusalReason } from '../engine/refusal.ts'
import type { Classified } from '../engine/request.ts'
import { originOf } from '../identity/client-address.ts'
import { headerValue } from '../identity/headers.ts'
import type { AccessLine, AccessOutcome } from '../telemetry/logs/access-line.ts'
import { standardOutput } from '../telemetry/logs/log-output.ts'
import type { Ending } from '../telemetry/observer.ts'
import type { Responder } from './responder.ts'

/** What a record reads of its exchange. */
interface Recorded {
  readonly client: Responder
  readonly target: string
  readonly request: Classified | undefined
  readonly admission: { readonly isOver: boolean } | undefined
  readonly paidAsOrdinary: boolean
}

const HOSTNAME = hostname()
/** A few long lines must not push other callers' out of the backlog. */
const MAX_PATH_LENGTH = 2048
const MAX_HOST_LENGTH = 261
/** A query, a fragment, a parameter such as `;jsessionid=…`, or the password in a URL. */
const SECRETS = /[?#].*|;[^/?#]*|^[^/]+\/\/[^/]*@/gs
const REFUSED: Partial<Record<RefusalReason, AccessOutcome>> = {
  quota: 'over_quota',
  denied: 'denied',
  store: 'store_unavailable',
}

/** Gathers one request's line of the access log, and writes it once the request has both ended and been settled. */
export class AccessRecord {
  readonly #exchange: Recorded
  readonly #arrivedAtMs = performance.now()
  #state: 'open' | 'closed' | 'written' = 'open'
  #outcome: AccessOutcome | undefined
  #status = 0
  #limits: readonly string[] | undefined
  #cost = 0
  #costs: Record<string, number> = {}

  constructor(exchange: Recorded) {
    this.#exchange = exchange
  }

  /** The first outcome counts, so a stream is not abandoned when its client closes it. A gRPC stream's status comes last. */
  ended(ending: Ending | AccessOutcome, status: number): void {
    if (this.#outcome && !(this.#outcome === 'served' && ending === 'answered')) return
    this.#outcome = ending !== 'answered' ? ending : status < 500 ? 'served' : 'upstream_error'
    this.#status = status
  }

  refused({ reason, limits }: Refusal, status: number): void {
    this.ended(REFUSED[reason] ?? 'shed', status)
    if (limits.length > 0) this.#limits = limits
  }

  /** Its cost is the first measured one, or else its tier's. A tier with no rate pays what its endpoints list. */
  settled(finalCosts: readonly number[] | undefined): void {
    const { charges, caller, cost: usualCost, exempt } = this.#exchange.request as Classified
    const costs = charges.map(({ cost }, index): number => finalCosts?.[index] ?? cost)
    const measured = charges.findIndex(({ rule }): boolean => rule.settlement?.actual !== undefined)
    const ofTier = charges.findIndex(({ rule }): boolean => rule.name === caller.tier.name)
    this.#cost = costs[measured < 0 ? ofTier : measured] ?? (exempt || this.#isPreflight() ? 0 : usualCost)
    this.#costs = {}
    for (const [index, { rule }] of charges.entries()) this.#costs[rule.name] = costs[index] as number
    this.#writeIfDone()
  }

  closed(): void {
    if (this.#state === 'open') this.#state = 'closed'
    this.#writeIfDone()
  }

  #isPreflight(): boolean {
    return this.#exchange.request?.preflight !== undefined && !this.#exchange.paidAsOrdinary
  }

  #writeIfDone(): void {
    const { client, target, request, admission } = this.#exchange
    if (this.#state !== 'closed' || admission?.isOver === false) return
    this.#state = 'written'
    // With no outcome yet, a plugin or the gateway itself answered before classification.
    if (!this.#outcome) this.ended('answered', client.outgoing.statusCode)
    const { method = '', headers } = client.incoming
    const line: AccessLine = {
      level: 'info',
      time: new Date().toISOString(),
      hostname: HOSTNAME,
      requestId: client.id,
      method,
      host: headers.host?.slice(headers.host.lastIndexOf('@') + 1).slice(0, MAX_HOST_LENGTH) ?? null,
      path: target.replace(SECRETS, '').slice(0, MAX_PATH_LENGTH),
      status: this.#status,
      durationMs: Math.round((performance.now() - this.#arrivedAtMs) * 10) / 10,
      address: request?.address ?? addressOf(client),
      caller: request?.caller.id ?? null,
      tier: request?.caller.tier.name ?? null,
      org: request?.caller.org ?? null,
      endpoint: request?.endpoint.name ?? null,
      priority: request?.priority ?? null,
      outcome: this.#outcome as AccessOutcome,
      cost: this.#cost,
      costs: this.#costs,
      limits: this.#limits,
      preflight: this.#isPreflight() || undefined,
      msg: 'request',
    }
    standardOutput.write(JSON.stringify(line), true)
  }
}

function addressOf({ connection, incoming, policy }: Responder): string {
  const forwardedFor = headerValue(incoming.headers, 'x-forwarded-for') ?? ''
  return originOf(connection.peerAddress, forwardedFor, policy.trustedProxies).address.text
}
