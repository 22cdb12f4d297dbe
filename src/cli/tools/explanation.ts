import { setTimeout as sleep } from 'node:timers/promises'
import { systemClock } from '../../clock.ts'
import { Classifier } from '../../engine/classify/classify.ts'
import { destinationOf } from '../../engine/classify/route.ts'
import type { Classified, Malformed, RequestFacts } from '../../engine/request.ts'
import { peerAddress } from '../../identity/client-address.ts'
import { tokenIn } from '../../identity/credentials.ts'
import { headerValue } from '../../identity/headers.ts'
import { describePer, describeTerms } from '../../policy/describe.ts'
import type { CallerSource, Policy } from '../../policy/model.ts'
import { type Priority, RANK } from '../../policy/priority.ts'
import { termsFor } from '../../policy/terms.ts'
import { listOf } from '../../policy/text/wording.ts'
import { hasUnbelievedHop, headerOf, withoutFetching } from './offline.ts'

/** It holds nothing of the request's path, query or headers, any of which may be a secret. A null line is a default. */
export interface Explanation {
  readonly caller: { readonly id: string; readonly org: string | null; readonly line: number | null }
  readonly address: string
  readonly tier: Named
  readonly endpoint: Named
  readonly upstream: string
  readonly timeoutMs: number
  readonly priority: Priority
  readonly exempt: boolean
  readonly cost: number
  readonly limits: readonly AppliedLimit[]
  /** Why the request is not treated as its sender might expect. */
  readonly notes: readonly string[]
}

interface Named {
  readonly name: string
  readonly line: number | null
}

export interface AppliedLimit extends Named {
  readonly allowance: string
  readonly per: string
  /** What the request is charged on entry. */
  readonly cost: number
  readonly denied: boolean
  readonly shadow: boolean
}

const POLL_MS = 20

/** Asks the gateway's own classifier. It fetches a JWKS only if the request carries a token for it. */
export async function explain(policy: Policy, facts: RequestFacts, body?: Buffer): Promise<Explanation | Malformed> {
  const notes: string[] = []
  const note = (fields: { reason?: string }, message: string): void => void notes.push(`${message} (${fields.reason})`)
  const context = { clock: systemClock, log: { info: (): void => {}, warn: note, error: note } }
  const classifier = new Classifier(
    withoutFetching(policy, (source): boolean => isOffered(source, facts)),
    context,
  )
  try {
    // A fetch ends in keys or a warning, within its own timeout.
    while (!classifier.ready && notes.length === 0) await sleep(POLL_MS)
    const head = await classifier.classify(body ? { ...facts, hasBody: true } : facts)
    if (head.kind === 'malformed') return head
    const request = (await head.unread?.withBody(body ?? Buffer.alloc(0))) ?? head
    if (head.unread && !body) notes.push('rules read its body, which is taken to be empty; give one with --data')
    const { caller, endpoint, exempt } = request
    const source = policy.callers.find(({ name }): boolean => caller.id.startsWith(`${name}:`))
    return {
      caller: { id: caller.id, org: caller.org ?? null, line: source?.line ?? null },
      address: request.address,
      tier: { name: caller.tier.name, line: caller.tier.line ?? null },
      endpoint: { name: endpoint.name, line: endpoint.line ?? null },
      upstream: request.upstream.name,
      timeoutMs: request.timeoutMs,
      priority: request.priority,
      exempt,
      cost: exempt || endpoint === policy.preflight.endpoint ? 0 : request.cost,
      limits: limitsOn(request, policy),
      notes: [
        ...notes,
        ...identityNotes(policy, facts, request, source),
        ...callNotes(request),
        ...readingNotes(request),
        ...classNotes(policy, facts, request),
      ],
    }
  } finally {
    classifier.close()
  }
}

export function isOffered(source: CallerSource, { headers }: RequestFacts): boolean {
  if (source.kind === 'jwt' && source.cookie !== undefined) return tokenIn(headers, source) !== undefined
  return headerValue(headers, headerOf(source)) !== undefined
}

function limitsOn({ caller, address, charges, denials }: Classified, policy: Policy): AppliedLimit[] {
  const claims = [
    ...denials.map(({ name, shadow, isTooDear }) => ({ name, shadow, denied: !isTooDear, rule: undefined, cost: 0 })),
    ...charges.map(({ rule, cost }) => ({
      name: rule.name,
      shadow: rule.shadow,
      denied: false,
      rule,
      cost: rule.rate ? cost : 0,
    })),
  ]
  return claims.map(({ name, shadow, denied, rule, cost }): AppliedLimit => {
    // Only the built-in limit on preflights is not among the policy's.
    const limit = policy.limits.find((candidate): boolean => candidate.name === name)
    const terms = limit && termsFor(limit, caller.tier, caller.id, peerAddress(address))
    return {
      name,
      line: terms?.line ?? null,
      allowance: describeTerms(terms ?? { rule, pool: '', line: 0 }),
      per: limit ? describePer(limit) : 'address',
      cost,
      denied,
      shadow,
    }
  })
}

function identityNotes(policy: Policy, facts: RequestFacts, request: Classified, winner?: CallerSource): string[] {
  const passedOver = winner ? policy.callers.slice(0, policy.callers.indexOf(winner)) : policy.callers
  const notes = passedOver
    .filter((source): boolean => isOffered(source, facts) && (!winner || headerOf(source) !== headerOf(winner)))
    .map((source): string => `${placeOf(source)} names nobody: ${WHY_NOT[source.kind]} (line ${source.line})`)
  for (const { kind, name, line } of passedOver) {
    if (kind === 'request') notes.push(`explain runs no plugins, so ${name} names nobody here (line ${line})`)
  }
  if (facts.headers['x-forwarded-for'] !== undefined && !request.trustedPeer) {
    notes.push(`x-forwarded-for is ignored: ${facts.peer} is not in trustedProxies`)
  } else if (hasUnbelievedHop(policy, facts)) {
    notes.push(`x-forwarded-for is read no further than ${request.address}, which is not in trustedProxies`)
  }
  return notes
}

function placeOf(source: CallerSource): string {
  if (source.kind !== 'jwt' || source.cookie === undefined) return headerOf(source)
  return `${source.header ? `${source.header} or ` : ''}cookie ${source.cookie}`
}

const WHY_NOT: Readonly<Partial<Record<CallerSource['kind'], string>>> = {
  apiKey: 'the key is not listed',
  jwt: "the token's signature, expiry, issuer, audience or id claim does not pass",
  header: 'it is believed only from the addresses in from; try --ip',
}

function callNotes({ calls = [], denials }: Classified): string[] {
  const count = calls.reduce((sum, call): number => sum + call.count, 0)
  const faults = new Set(calls.flatMap(({ fault }): string | [] => fault ?? []))
  const excess = denials.some(({ fault }): boolean => fault !== undefined) ? 'it may hide calls that' : 'together they'
  const tooDear = denials.filter(({ isTooDear }): boolean => isTooDear === true).map(({ name }): string => name)
  return [
    ...[...faults].map(
      (fault): string => `${fault}, so it has the dearest cost and the lowest class that it might have had`,
    ),
    ...(count > 1 ? [`it counts as ${count} calls, so their costs add up and it has the lowest of their classes`] : []),
    ...(tooDear.length > 0
      ? [`${excess} cost more than ${listOf(tooDear, 'and')} can hold, so the answer is 429`]
      : []),
  ]
}

function readingNotes({ readings = [], preflight, calls = [] }: Classified): string[] {
  if (preflight) {
    const owed = [
      ...preflight.denials.map(({ name }): string => name),
      ...preflight.charges.map(({ rule }): string => rule.name),
    ]
    return owed.length === 0
      ? []
      : [`if the upstream answers it as an ordinary request, it also meets ${listOf([...new Set(owed)], 'and')}`]
  }
  const outcomes = readings.map(({ route }): string =>
    [route.endpoint.name, ...route.limits.map(({ limit }) => limit.name)].join(),
  )
  if (new Set(outcomes).size < 2) return []
  const paths = new Set(readings.map(({ segments }): string => JSON.stringify(segments)))
  const isPlainCall = calls.length === 1 && calls[0]?.fault === undefined
  const methods = [...new Set(readings.map(({ method }): string => method))]
  const ways = [
    ...(methods.length > 1 ? [`as ${listOf(methods)}`] : []),
    ...(paths.size > 1 ? ['with another form of its path'] : []),
  ]
  if (ways.length === 0 && isPlainCall) ways.push('with a field that is repeated, misplaced or spelt another way')
  if (ways.length === 0) return []
  return [
    `the upstream may read it ${ways.join(', or ')}, so it has the limits of each, the dearest cost and the lowest class`,
  ]
}

function classNotes(policy: Policy, { headers }: RequestFacts, request: Classified): string[] {
  const { endpoint, priority, caller } = request
  const { tier } = caller
  const usual = request.readings && !request.preflight ? destinationOf(request.readings).priority : endpoint.priority
  if (endpoint === policy.preflight.endpoint) return ['a CORS preflight takes the class of the call that it announces']
  const notes: string[] = []
  if (endpoint.exempt && !request.exempt) notes.push('it is not exempt: only the spelling in the policy is')
  const asked = headerValue(headers, 'x-priority')?.toLowerCase()
  if (priority === tier.maxPriority && RANK[usual] < RANK[priority]) {
    notes.push(`the endpoint is ${usual}, but tier ${tier.name} is at most ${priority} (line ${tier.line})`)
  } else if (priority !== usual) {
    notes.push(`the endpoint is ${usual}, but x-priority or baggage asks for another class`)
  } else if (asked !== undefined && asked !== priority) {
    notes.push("x-priority has no effect: it must name a class, and only a tier's trustPriority lets it raise one")
  }
  return notes
}
