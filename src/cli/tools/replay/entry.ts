import { METHODS } from 'node:http'
import type { RequestFacts } from '../../../engine/request.ts'
import type { Headers } from '../../../identity/headers.ts'
import type { JsonObject } from '../json.ts'

/** One request, as far as its log line tells. */
export interface Entry extends RequestFacts {
  /** When it arrived. */
  readonly unixMs: number
  /** False when the log gives whole seconds. */
  readonly isPrecise: boolean
  /** Its time names no zone, and `unixMs` takes it for UTC. */
  readonly isLocal?: true | undefined
  /** The name that the server authenticated it as. */
  readonly user: string | undefined
  /** Zero when the log has none. */
  readonly status: number
  /** The size of the response's body. */
  readonly bodyBytes?: number | undefined
  readonly durationMs: number | undefined
  readonly responseHeaders: Headers
  /** Spillway's own log has these two. The costs are what each limit kept, by its name. */
  readonly loggedCaller?: LoggedCaller
  readonly costs?: JsonObject
}

/** Each is empty where the log has none. */
export interface LoggedCaller {
  readonly id: string
  readonly tier: string
  readonly org: string
}

/** Why a line is not a request. It is fixed text, since the line may hold a secret. */
export type Unreadable = string

/** A server's log has other news among its requests. Such a line is passed over, and is no fault of the log. */
export const OTHER_MESSAGE: Unreadable = 'a message about something else'

const REQUEST_LINE = /^([A-Za-z-]+) +(\S.*?)(?: +HTTP\/[\d.]+)?$/s
const WITH_PORT = /^\[([^\]]+)\](?::\d+)?$|^([^:]+):\d+$/

export function parseRequestLine(text: string): { method: string; target: string } | undefined {
  const [, method, target] = REQUEST_LINE.exec(text) ?? []
  return requestOf(method, target)
}

export function requestOf(written = '', target = ''): { method: string; target: string } | undefined {
  const method = written.toUpperCase()
  return METHODS.includes(method) && target !== '' ? { method, target } : undefined
}

export function withoutPort(address: string): string {
  const match = WITH_PORT.exec(address)
  return match?.[1] ?? match?.[2] ?? address
}

/** Servers write these for a value that is absent or withheld. */
export function isBlank(value: string): boolean {
  return value === '' || value === '-' || /^\[?redacted\]?$/i.test(value)
}
