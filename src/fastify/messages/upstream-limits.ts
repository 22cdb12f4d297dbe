import type { IncomingHttpHeaders } from 'node:http'
import { type List, parseList, serializeList } from 'structured-headers'
import type { Charge } from '../../quota/store.ts'

/** What GitHub's trio of headers says of one limit. */
export interface Allowance {
  /** How many more such requests it would take. */
  readonly room: number
  readonly limit: number | string | undefined
  readonly remaining: number
  readonly resetUnixSeconds: number | undefined
}

/** The upstream's own limits, as its response tells of them. */
export interface UpstreamLimits {
  /** Members for our two lists, each after a comma, or nothing. */
  readonly policies: string
  readonly states: string
  readonly tightest: Allowance | undefined
}

/** Below this a reset is a number of seconds to wait, and a thousand times above it a Unix time in milliseconds. */
const EARLIEST_UNIX_SECONDS = 1e9

export function tighter(one: Allowance | undefined, other: Allowance | undefined): Allowance | undefined {
  if (!one || !other) return one ?? other
  const order = other.room - one.room || (one.resetUnixSeconds ?? 0) - (other.resetUnixSeconds ?? 0)
  return order < 0 ? other : one
}

/** Undefined, at little cost, for a response that tells of none. A name that one of `ours` has is changed. */
export function readUpstreamLimits(
  status: number,
  headers: IncomingHttpHeaders,
  ours: readonly Charge[],
): UpstreamLimits | undefined {
  const { ratelimit, 'ratelimit-policy': policy } = headers
  const anyField = ratelimit ?? policy ?? headers['x-ratelimit-remaining'] ?? headers['ratelimit-remaining']
  if (status !== 429 && anyField === undefined) return undefined
  const policies = membersOf(policy, ours)
  const states = membersOf(ratelimit, ours)
  // Draft 7, which express-rate-limit can send, is `limit=100, remaining=0, reset=50`. It cannot join a list.
  const draft7 = (key: string): string | undefined => new RegExp(`\\b${key}=(\\d+)`).exec(String(ratelimit))?.[1]
  const told = [
    allowance(headers['x-ratelimit-limit'], headers['x-ratelimit-remaining'], headers['x-ratelimit-reset']),
    allowance(headers['ratelimit-limit'], headers['ratelimit-remaining'], headers['ratelimit-reset']),
    allowance(draft7('limit'), draft7('remaining'), draft7('reset')),
    ...states.map(([name, state]) => {
      const terms = policies.find(([each]) => String(each) === String(name))?.[1]
      return allowance(terms?.get('q'), state.get('r'), state.get('t'))
    }),
  ]
  const tightest = told.reduce(tighter, undefined)
  // A 429 says that there is no room, whatever else it says.
  const refusal = status === 429 && tightest?.room !== 0 ? allowance(undefined, 0, headers['retry-after']) : undefined
  return { policies: afterComma(policies), states: afterComma(states), tightest: refusal ?? tightest }
}

/** A field that is not a valid list is left out, since it would make readers drop ours with it. */
function membersOf(field: string | string[] | undefined, ours: readonly Charge[]): List {
  try {
    return parseList(String(field ?? '')).map((member) =>
      ours.some(({ rule }) => rule.name === String(member[0])) ? [`upstream:${member[0]}`, member[1]] : member,
    )
  } catch {
    return []
  }
}

function afterComma(members: List): string {
  return members.length > 0 ? `, ${serializeList(members)}` : ''
}

function allowance(limit: unknown, left: unknown, reset: unknown): Allowance | undefined {
  const remaining = wholeNumber(left)
  if (remaining === undefined) return undefined
  return { room: remaining, limit: wholeNumber(limit), remaining, resetUnixSeconds: unixSeconds(String(reset)) }
}

function wholeNumber(value: unknown): number | undefined {
  const number = Number.parseInt(String(value), 10)
  return Number.isSafeInteger(number) ? Math.max(0, number) : undefined
}

/** Services give a reset as seconds to wait, as a Unix time in seconds or milliseconds, or as a date. */
function unixSeconds(reset: string): number | undefined {
  let seconds = /^[\d.]+$/.test(reset) ? Number(reset) : Date.parse(reset) / 1000
  if (seconds < EARLIEST_UNIX_SECONDS) seconds += Date.now() / 1000
  else if (seconds >= EARLIEST_UNIX_SECONDS * 1000) seconds /= 1000
  return Number.isSafeInteger(Math.ceil(seconds)) ? Math.ceil(seconds) : undefined
}
