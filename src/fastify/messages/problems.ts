import { STATUS_CODES } from 'node:http'
import { LRUCache } from 'lru-cache'
import type { Refusal } from '../../engine/refusal.ts'
import type { Priority } from '../../policy/priority.ts'

/** An answer of the gateway's own, as RFC 9457 problem details. Its text is ASCII, and none is a request's. */
export interface Problem {
  readonly status: number
  readonly reason: string
  readonly detail: string
  readonly body: string
  readonly length: string
  /** Its status is then the policy's choice, and says nothing of the cause. */
  readonly isShed?: true
}

export const PROBLEM_TYPE = 'application/problem+json'

const QUOTA_EXCEEDED = 'https://iana.org/assignments/http-problem-types#quota-exceeded'
const REDUCED_CAPACITY = 'https://iana.org/assignments/http-problem-types#temporary-reduced-capacity'

export function problem(status: number, detail: string, members: object = {}): Problem {
  const reason = STATUS_CODES[status] ?? ''
  // SDKs show no `detail`. Octokit shows `message`, and OpenAI's shows `error.message`.
  const messages = { message: detail, error: { message: detail } }
  const body = `${JSON.stringify({ type: 'about:blank', title: reason, status, detail, ...members, ...messages })}\n`
  return { status, reason, detail, body, length: String(Buffer.byteLength(body)) }
}

export const UNREADABLE = problem(400, 'The request is not valid HTTP/1.1.')
export const UNKNOWN_METHOD = problem(400, "The request's method is not known.")
export const BAD_HOST = problem(400, 'The request must have one Host header, with a valid host.')
export const SLOW_HEADERS = problem(408, "The request's headers took too long to arrive.")
export const SLOW_BODY = problem(408, "The request's body took too long to arrive.")
export const UNREADABLE_BODY = problem(400, "The request's body cannot be read.")
export const NOT_GRPC = problem(400, "The request's Content-Type is gRPC, but its body is not.")
export const UNKNOWN_EXPECTATION = problem(417, 'The only supported expectation is 100-continue.')
export const INTERNAL_ERROR = problem(500, 'The gateway could not handle this request.')
export const NO_CONNECT = problem(501, 'CONNECT is not supported.')
export const UNKNOWN_CODING = problem(501, 'The only supported transfer coding is chunked.')
export const UNREACHABLE = problem(502, 'The service could not be reached, or broke off its answer.')
export const TOO_MANY_CONNECTIONS = problem(503, 'The gateway has too many connections open.')
export const TOO_MANY_PIPELINED = problem(503, 'This connection has too many requests open.')
export const TOO_SLOW = problem(504, 'The service did not answer in time.')
export const DEADLINE_PASSED = problem(504, "The call's deadline has passed.")

export function bodyTooLarge(maxBytes: number): Problem {
  return problem(413, `The request's body is larger than the limit of ${maxBytes} bytes.`)
}

export function headersTooLarge(maxBytes: number): Problem {
  return problem(431, `The request's target and headers are larger than the limit of ${maxBytes} bytes.`)
}

/** A whole response, for a connection on which no request could be read. */
export function asResponse({ status, reason, length, body }: Problem): string {
  const head = [`HTTP/1.1 ${status} ${reason}`, `content-type: ${PROBLEM_TYPE}`, `content-length: ${length}`]
  if (status === 503) head.push('retry-after: 1')
  return `${head.join('\r\n')}\r\nconnection: close\r\n\r\n${body}`
}

const SHED_DETAILS = {
  upstream: 'The service is over capacity, and less important requests are turned away first.',
  gateway: 'The gateway is over capacity, and less important requests are turned away first.',
  cap: 'Too many requests of this kind are open.',
}

/** The bodies of one policy's refusals, each built once. */
export class RefusalProblems {
  readonly #shedStatus: number
  readonly #overQuota = new LRUCache<string, Problem>({ max: 1000 })
  readonly #sheds: Record<keyof typeof SHED_DETAILS, Partial<Record<Priority, Problem>>> = {
    upstream: {},
    gateway: {},
    cap: {},
  }

  constructor(shedStatus: number) {
    this.#shedStatus = shedStatus
  }

  for({ reason, limits, fault }: Refusal, priority: Priority): Problem {
    switch (reason) {
      case 'quota':
        return fault
          ? overQuota(`The calls in the request's body cannot be counted: ${fault}.`, limits)
          : this.#quota(limits)
      case 'denied':
        return problem(403, 'This caller may not make this request.', { 'violated-policies': limits })
      case 'store':
        return reducedCapacity(503, 'A limit on this request cannot be checked just now.', priority, limits)
      default:
        this.#sheds[reason][priority] ??= reducedCapacity(this.#shedStatus, SHED_DETAILS[reason], priority)
        return this.#sheds[reason][priority]
    }
  }

  #quota(limits: readonly string[]): Problem {
    const key = limits.length === 1 ? (limits[0] as string) : limits.join()
    let built = this.#overQuota.get(key)
    if (!built) {
      built = overQuota(`The request is over quota (${limits.join(', ')}).`, limits)
      this.#overQuota.set(key, built)
    }
    return built
  }
}

function overQuota(detail: string, limits: readonly string[]): Problem {
  return problem(429, detail, { type: QUOTA_EXCEEDED, title: 'Quota Exceeded', 'violated-policies': limits })
}

function reducedCapacity(status: number, detail: string, priority: Priority, limits?: readonly string[]): Problem {
  const members = { type: REDUCED_CAPACITY, title: 'Temporary Reduced Capacity', priority, 'violated-policies': limits }
  return { ...problem(status, detail, members), isShed: true }
}
