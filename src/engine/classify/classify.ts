import type { Clock } from '../../clock.ts'
import type { Caller } from '../../identity/caller.ts'
import { Callers } from '../../identity/callers.ts'
import { originOf, peerAddress } from '../../identity/client-address.ts'
import { UntrustedForwarders } from '../../identity/forwarders.ts'
import { headerValue } from '../../identity/headers.ts'
import { HeaderRights } from '../../identity/trusted-headers.ts'
import type { Log } from '../../log.ts'
import { type Address, isInRanges } from '../../policy/address-ranges.ts'
import { Router } from '../../policy/matching/router.ts'
import { parseTarget, type Target } from '../../policy/matching/target.ts'
import type { Policy } from '../../policy/model.ts'
import { type Call, untimed } from '../fields/calls.ts'
import { taggedHeaders, withoutReplicaTags } from '../replica-tag.ts'
import type { Classified, Malformed, RequestFacts } from '../request.ts'
import { Assessor, type Finding } from './assessor.ts'
import { asksMore, claimsOn, NO_CLAIMS, preflightClaims } from './charges.ts'
import { methodsApart, methodsIn, overridingMethods, preflightMethod, withoutOverride } from './method.ts'
import { decidePriority } from './priority.ts'
import { destinationOf, isExempt, type Reading, readingsOf } from './route.ts'

/** Each is matched apart, and no client has a reason to name many. */
const MAX_METHODS = 4

interface Parsed {
  readonly facts: RequestFacts
  readonly target: Target
  /** Its own, then those that override it. */
  readonly methods: readonly string[]
  readonly peer: Address
  /** Once its body has been read. */
  readonly calls?: readonly Call[]
}

/** Says what one policy makes of a request: who sent it, where it goes, its class and what it is charged. */
export class Classifier {
  readonly #policy: Policy
  readonly #router: Router
  readonly #callers: Callers
  readonly #headerRights: HeaderRights
  readonly #forwarders: UntrustedForwarders
  readonly #methodsApart: readonly string[]
  readonly #taggedHeaders: readonly string[]
  readonly #assessor: Assessor | undefined

  /** `previous` is the classifier that this one replaces on a reload. What it knows of keys and proxies carries over. */
  constructor(policy: Policy, context: { clock: Clock; log: Log }, previous?: Classifier) {
    this.#policy = policy
    this.#router = new Router(policy)
    this.#methodsApart = methodsApart(policy)
    this.#taggedHeaders = taggedHeaders(policy)
    this.#assessor = Assessor.for(policy, this.#router, this.#methodsApart)
    this.#callers = new Callers(policy, context, previous ? previous.#callers : undefined)
    this.#headerRights = new HeaderRights(policy)
    this.#forwarders = previous ? previous.#forwarders : new UntrustedForwarders(context.log)
  }

  /** False until every JWKS has keys. */
  get ready(): boolean {
    return this.#callers.ready
  }

  /**
   * Returns a promise only for a JWT that is not yet verified. It never throws or rejects.
   * A connection passes `peer`, which it parses once for all of its requests.
   */
  classify(facts: RequestFacts, peer = peerAddress(facts.peer)): Classified | Malformed | Promise<Classified> {
    if (this.#taggedHeaders.length > 0)
      facts = { ...facts, headers: withoutReplicaTags(facts.headers, this.#taggedHeaders) }
    const target = parseTarget(facts.method, facts.target)
    if (typeof target === 'string') return { kind: 'malformed', detail: target }
    const methods = [facts.method, ...overridingMethods(facts, target.query)]
    if (methods.length > MAX_METHODS)
      return { kind: 'malformed', detail: 'The request overrides its method too often.' }
    const parsed = { facts, target, methods, peer }
    const named = facts.caller ?? this.#callers.find(facts.headers, peer, facts.decorated)
    if (named instanceof Promise) return this.#classifyOnceNamed(parsed, named)
    return this.#classify(parsed, named)
  }

  close(): void {
    this.#callers.close()
  }

  async #classifyOnceNamed(parsed: Parsed, named: Promise<Caller | undefined>): Promise<Classified> {
    return this.#classify(parsed, await named)
  }

  #classify(parsed: Parsed, named: Caller | undefined): Classified {
    const { facts, target, methods, peer } = parsed
    const { method, headers } = facts
    const { trustedProxies, anonymousTier } = this.#policy
    const { address, unbelieved } = originOf(peer, headerValue(headers, 'x-forwarded-for') ?? '', trustedProxies)
    if (unbelieved !== '') this.#forwarders.saw(address, unbelieved)
    const caller = named ?? { id: address.callerId, tier: anonymousTier, org: undefined }

    const host = target.authority ?? headerValue(headers, 'host') ?? ''
    const announced = preflightMethod(facts)
    let readings: readonly Reading[] = readingsOf(this.#router, methods, host, target)
    const exempt = isExempt(readings, target)
    const isPreflight = announced !== undefined && !exempt
    if (isPreflight) readings = readingsOf(this.#router, [...methods, announced], host, target)
    const matched = { headers, host, query: target.query, readings, address }
    const found = this.#assessor?.assess(parsed, matched, caller)
    if (found) readings = found.readings
    const { endpoint, upstream, priority, timeoutMs } = destinationOf(readings)
    const claims = found ?? (exempt ? NO_CLAIMS : claimsOn(matched, caller))

    const request: Classified = {
      kind: 'classified',
      caller,
      address: address.text,
      trustedPeer: isInRanges(trustedProxies, peer),
      forbiddenHeaders: this.#headerRights.forbidden(headers, peer),
      method,
      segments: target.readings[0] as readonly string[],
      readings,
      endpoint,
      cost: found?.cost ?? endpoint.cost,
      upstream,
      timeoutMs,
      priority: decidePriority(priority, caller.tier, headers),
      exempt: found?.exempt ?? exempt,
      charges: claims.charges,
      denials: claims.denials,
      unread: found && this.#unread(parsed, named, found),
      calls: found?.calls,
      preflight: undefined,
      withFormMethods: method === 'POST' ? this.#formOverride(parsed, named, host, readings, found) : undefined,
    }
    if (!isPreflight) return request

    const own = readingsOf(this.#router, [method], host, target)
    const asOptions = destinationOf(own)
    // It goes where the call that it announces will go, in that call's class, unless an endpoint names OPTIONS.
    const isListed = asOptions.endpoint.pattern?.method === 'OPTIONS'
    const call = readingsOf(this.#router, [announced], host, target)
    const destination = isListed ? asOptions : (this.#assessor?.announced(call, matched) ?? destinationOf(call))
    return {
      ...request,
      ...preflightClaims(this.#policy, own, address),
      endpoint: isListed ? asOptions.endpoint : this.#policy.preflight.endpoint,
      upstream: destination.upstream,
      timeoutMs: destination.timeoutMs,
      priority: decidePriority(destination.priority, caller.tier, headers),
      preflight: {
        ...request,
        upstream: destination.upstream,
        timeoutMs: destination.timeoutMs,
        target: withoutOverride(facts.target),
      },
    }
  }

  #unread(parsed: Parsed, named: Caller | undefined, found: Finding): Classified['unread'] {
    if (found.calls) return undefined
    return {
      isEndpointKnown: found.isEndpointKnown,
      withBody: async (bytes, timed = untimed, isWhole = true): Promise<Classified> => {
        const calls = await found.read(bytes, isWhole, timed)
        return timed((): Classified => this.#classify({ ...parsed, calls }, named))
      },
    }
  }

  #formOverride(
    parsed: Parsed,
    named: Caller | undefined,
    host: string,
    own: readonly Reading[],
    found: Finding | undefined,
  ): Classified['withFormMethods'] {
    if (found && !found.calls) return undefined
    const isStricter = (method: string): boolean => {
      const others = readingsOf(this.#router, [method], host, parsed.target)
      return asksMore(found?.resolve(others) ?? others, own)
    }
    if (!this.#methodsApart.some(isStricter)) return undefined
    return (values): Classified | undefined => {
      const stricter = (values ? methodsIn(values, 'POST') : this.#methodsApart).filter(isStricter)
      if (stricter.length === 0) return undefined
      return this.#classify({ ...parsed, methods: [...parsed.methods, ...stricter] }, named)
    }
  }
}
