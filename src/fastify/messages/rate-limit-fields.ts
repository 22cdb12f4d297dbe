import type { OutgoingHttpHeaders } from 'node:http'
import type { Rule } from '../../policy/model.ts'
import type { Balance, Charge } from '../../quota/store.ts'
import { type Allowance, tighter, type UpstreamLimits } from './upstream-limits.ts'

/** The parts of a rule's fields that never change. */
interface Fragments {
  readonly policy: string
  readonly statePrefix: string
  readonly quota: string
}

/** The largest integer of RFC 9651. */
const MAX_INTEGER = 999_999_999_999_999
/** Keeps rounding error from showing as a whole unit or second. */
const EPSILON = 1e-6

const fragmentsByRule = new WeakMap<Rule, Fragments>()

/**
 * Sets the fields of draft-ietf-httpapi-ratelimit-headers-10 for each enforced limit, and GitHub's trio for the
 * tightest. The `upstream`'s own limits join both. Returns whether any of ours applied.
 */
export function addRateLimitFields(
  headers: OutgoingHttpHeaders,
  charges: readonly Charge[],
  balances: readonly (Balance | undefined)[],
  retryAfterSeconds: number | undefined,
  upstream?: UpstreamLimits,
): boolean {
  let policies = ''
  let states = ''
  let tightest: Fragments | undefined
  let tightestRoom = 0
  let tightestRemaining = 0
  let tightestResetMs = 0

  for (let index = 0; index < balances.length; index++) {
    const balance = balances[index]
    const charge = charges[index]
    if (!balance || !charge || charge.rule.shadow) continue
    if (charges.length > 1 && hasTighterTwin(charges, balances, index)) continue
    const fragments = fragmentsOf(charge.rule)
    const refused = balance.exceeded !== undefined && retryAfterSeconds !== undefined
    const remaining = wholeUnits(balance.remaining)
    const resetMs = refused ? retryAfterSeconds * 1000 : balance.fullInMs
    const separator = tightest ? ', ' : ''
    policies += separator + fragments.policy
    states += `${separator}${fragments.statePrefix}${remaining};t=${Math.ceil(resetMs / 1000)}`

    const room = roomOf(charge, balance)
    if (!tightest || room < tightestRoom) {
      tightest = fragments
      tightestRoom = room
      // Clients such as Octokit wait only when this is 0, and a dear request is refused with some still left.
      tightestRemaining = refused ? 0 : remaining
      tightestResetMs = resetMs
    }
  }

  if (!tightest) return false
  if (upstream) {
    policies += upstream.policies
    states += upstream.states
  }
  headers['ratelimit-policy'] = policies
  headers.ratelimit = states
  const resetUnixSeconds = unixSecondsIn(tightestResetMs)
  const ours = { room: tightestRoom, limit: tightest.quota, remaining: tightestRemaining, resetUnixSeconds }
  addTrio(headers, tighter(ours, upstream?.tightest) ?? ours)
  return true
}

/** For a 429 that no limit gave, which clients must still read as a reason to wait. */
export function addNothingRemaining(headers: OutgoingHttpHeaders, retryAfterSeconds: number): void {
  const resetUnixSeconds = unixSecondsIn(retryAfterSeconds * 1000)
  addTrio(headers, { room: 0, limit: undefined, remaining: 0, resetUnixSeconds })
}

function addTrio(headers: OutgoingHttpHeaders, { limit, remaining, resetUnixSeconds }: Allowance): void {
  if (limit === undefined) delete headers['x-ratelimit-limit']
  else headers['x-ratelimit-limit'] = `${limit}`
  headers['x-ratelimit-remaining'] = `${remaining}`
  if (resetUnixSeconds === undefined) delete headers['x-ratelimit-reset']
  else headers['x-ratelimit-reset'] = `${resetUnixSeconds}`
}

function unixSecondsIn(ms: number): number {
  return Math.ceil((Date.now() + ms) / 1000)
}

/** For a refusal that read no balance, as a shed never does: each enforced limit's terms, and no state. */
export function addRateLimitPolicy(headers: OutgoingHttpHeaders, charges: readonly Charge[]): void {
  let policies = ''
  let previous: Rule | undefined
  for (const { rule } of charges) {
    // The charges of one limit are neighbours.
    if (!rule.shadow && rule !== previous) policies += (policies ? ', ' : '') + fragmentsOf(rule).policy
    previous = rule
  }
  if (policies) headers['ratelimit-policy'] = policies
}

/** A limit per a repeated parameter is charged once for each value, and only its tightest counter is told. */
function hasTighterTwin(
  charges: readonly Charge[],
  balances: readonly (Balance | undefined)[],
  index: number,
): boolean {
  const charge = charges[index] as Charge
  const room = roomOf(charge, balances[index] as Balance)
  for (let other = 0; other < charges.length; other++) {
    const balance = balances[other]
    if (other === index || !balance || charges[other]?.rule !== charge.rule) continue
    const otherRoom = roomOf(charge, balance)
    if (otherRoom < room || (otherRoom === room && other < index)) return true
  }
  return false
}

/**
 * Limits count in different units, so they are compared by how many more such requests they would take.
 * One that refused is below zero, and the lower the longer its wait.
 */
function roomOf({ rule, cost }: Charge, { remaining, exceeded, waitMs }: Balance): number {
  if (exceeded) return -1 - waitMs
  return rule.rate && cost > 0 ? Math.max(0, remaining) / cost : Number.POSITIVE_INFINITY
}

function wholeUnits(amount: number): number {
  return Math.min(MAX_INTEGER, Math.max(0, Math.floor(amount + EPSILON)))
}

function fragmentsOf(rule: Rule): Fragments {
  let fragments = fragmentsByRule.get(rule)
  if (!fragments) {
    fragments = buildFragments(rule)
    fragmentsByRule.set(rule, fragments)
  }
  return fragments
}

function buildFragments({ name, rate, concurrent = 0 }: Rule): Fragments {
  const statePrefix = `"${name}";r=`
  if (!rate)
    return { policy: `"${name}";q=${concurrent};qu="concurrent-requests"`, statePrefix, quota: `${concurrent}` }
  // Both numbers must be whole, so 5/500ms is told as 10 in 1 s, and 0.5/s as 1 in 2 s.
  const seconds = Math.ceil(rate.periodMs / Math.min(1, rate.amount || 1) / 1000 - EPSILON)
  const quota = `${wholeUnits(rate.amount * ((seconds * 1000) / rate.periodMs))}`
  return { policy: `"${name}";q=${quota};w=${seconds}`, statePrefix, quota }
}
