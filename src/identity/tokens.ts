import {
  createLocalJWKSet,
  decodeJwt,
  errors,
  type JSONWebKeySet,
  type JWTPayload,
  type JWTVerifyGetKey,
  jwtVerify,
} from 'jose'
import { LRUCache } from 'lru-cache'
import type { Clock } from '../clock.ts'
import type { Log } from '../log.ts'
import type { JwtSource, Policy } from '../policy/model.ts'
import { type Caller, type CallerFinder, namedCaller } from './caller.ts'
import { isMeantFor, valuesOf } from './claims.ts'
import { COMPACT_JWS, tokenIn } from './credentials.ts'
import type { Headers } from './headers.ts'
import { RemoteKeySet, UNKNOWN_KEY_COOLDOWN_MS } from './remote-key-set.ts'

interface Verdict {
  readonly caller: Caller | undefined
  readonly untilUnixMs: number
}

const MAX_TOKEN_LENGTH = 16_384
const ACCEPTED_BYTES = 64 * 2 ** 20
const REJECTED_BYTES = 4 * 2 ** 20
const ENTRY_OVERHEAD_BYTES = 400
const REJECTION_MS = 60_000

function verdictCache(maxSize: number): LRUCache<string, Verdict> {
  return new LRUCache({ maxSize, sizeCalculation: (_, token): number => token.length + ENTRY_OVERHEAD_BYTES })
}

/** Callers named by JWTs. A token is verified once, and its verdict stands until it expires or the keys change. */
export class Tokens implements CallerFinder {
  readonly #policy: Policy
  readonly #source: JwtSource
  readonly #clock: Clock
  readonly #remote: RemoteKeySet | undefined
  /** Apart, so that a flood of forgeries cannot push out the tokens of real callers. */
  readonly #accepted = verdictCache(ACCEPTED_BYTES)
  readonly #rejected = verdictCache(REJECTED_BYTES)
  readonly #pending = new Map<string, Promise<Caller | undefined>>()
  #keySet: JSONWebKeySet | undefined
  #getKey: JWTVerifyGetKey | undefined

  constructor(policy: Policy, source: JwtSource, context: { clock: Clock; log: Log }, previous: readonly Tokens[]) {
    this.#policy = policy
    this.#source = source
    this.#clock = context.clock
    const { keys } = source
    if (keys instanceof URL) {
      const sameUrl = previous.find((tokens): boolean => String(tokens.#source.keys) === keys.href)
      this.#remote = new RemoteKeySet(keys, context, sameUrl ? sameUrl.#remote?.keys : undefined)
    } else this.#getKey = keys instanceof Uint8Array ? (): Uint8Array => keys : createLocalJWKSet(keys)
  }

  get ready(): boolean {
    return this.#remote === undefined || this.#remote.keys !== undefined
  }

  find(headers: Headers): Caller | undefined | Promise<Caller | undefined> {
    const token = tokenIn(headers, this.#source)
    if (!token || token.length > MAX_TOKEN_LENGTH) return undefined
    this.#adoptNewKeys()
    const verdict = this.#accepted.get(token) ?? this.#rejected.get(token)
    if (verdict !== undefined && this.#clock.unixMs() < verdict.untilUnixMs) return verdict.caller
    if (!COMPACT_JWS.test(token)) return undefined
    const pending = this.#pending.get(token) ?? this.#judge(token)
    this.#pending.set(token, pending)
    return pending
  }

  close(): void {
    this.#remote?.close()
  }

  #adoptNewKeys(): void {
    const keySet = this.#remote?.keys
    if (keySet === undefined || keySet === this.#keySet) return
    this.#keySet = keySet
    this.#getKey = createLocalJWKSet(keySet)
    this.#accepted.clear()
    this.#rejected.clear()
  }

  async #judge(token: string): Promise<Caller | undefined> {
    let keySet = this.#keySet
    let outcome = await this.#verify(token)
    if (this.#remote && isUnknownKey(outcome) && this.#claimsOurIssuer(token)) {
      await this.#remote.lookForNewKeys()
      this.#adoptNewKeys()
      if (keySet !== this.#keySet) {
        keySet = this.#keySet
        outcome = await this.#verify(token)
      }
    }
    const verdict = outcome instanceof Error ? this.#rejection(outcome) : this.#acceptance(outcome)
    this.#pending.delete(token)
    this.#accepted.delete(token)
    // A verdict reached with keys that have since been replaced is not kept.
    if (keySet === this.#keySet) (verdict.caller ? this.#accepted : this.#rejected).set(token, verdict)
    return verdict.caller
  }

  async #verify(token: string, getKey = this.#getKey): Promise<JWTPayload | Error> {
    if (getKey === undefined) return new errors.JWKSNoMatchingKey()
    const { algorithms, issuer, audience, leewayMs } = this.#source
    const currentDate = new Date(this.#clock.unixMs())
    try {
      const { payload } = await jwtVerify(token, getKey, {
        algorithms,
        issuer,
        currentDate,
        clockTolerance: leewayMs / 1000,
      })
      return audience === undefined || isMeantFor(payload, audience) ? payload : new Error('another audience')
    } catch (error) {
      if (!(error instanceof errors.JWKSMultipleMatchingKeys)) return error instanceof Error ? error : new Error()
      for await (const key of error) {
        const outcome = await this.#verify(token, (): typeof key => key)
        if (!(outcome instanceof errors.JWSSignatureVerificationFailed)) return outcome
      }
      return new errors.JWSSignatureVerificationFailed()
    }
  }

  /** Tokens meant for another source are no reason to ask this one's server for new keys. */
  #claimsOurIssuer(token: string): boolean {
    try {
      return this.#source.issuer?.includes(decodeJwt(token).iss ?? '') === true
    } catch {
      return false
    }
  }

  #acceptance(payload: JWTPayload): Verdict {
    const { name, claims, leewayMs } = this.#source
    const [id] = valuesOf(payload, claims.id)
    const tier = valuesOf(payload, claims.tier).find((value): boolean => this.#policy.tiers.has(value))
    const [org] = valuesOf(payload, claims.org)
    const caller = id ? namedCaller(this.#policy, name, { id, tier, org }) : undefined
    return { caller, untilUnixMs: (payload.exp ?? Infinity) * 1000 + leewayMs }
  }

  #rejection(error: Error): Verdict {
    const untilUnixMs = this.#clock.unixMs() + (isUnknownKey(error) ? UNKNOWN_KEY_COOLDOWN_MS : REJECTION_MS)
    const isEarly = error instanceof errors.JWTClaimValidationFailed && error.claim === 'nbf'
    const validFromMs = isEarly && typeof error.payload.nbf === 'number' ? error.payload.nbf * 1000 : Infinity
    return { caller: undefined, untilUnixMs: Math.min(untilUnixMs, validFromMs - this.#source.leewayMs) }
  }
}

/** A bad signature counts too: an issuer that uses no `kid`, or reuses one, rotates its key without naming a new one. */
function isUnknownKey(outcome: JWTPayload | Error): boolean {
  return outcome instanceof errors.JWKSNoMatchingKey || outcome instanceof errors.JWSSignatureVerificationFailed
}
