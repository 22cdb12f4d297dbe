import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http'
import type { Problem } from './problems.ts'

/** Not gRPC-Web, which is ordinary HTTP to a proxy. */
const GRPC_TYPE = /^application\/grpc(?:$|[+;])/i
/** JSON in big-endian UTF-16 or UTF-32, which some parsers detect, begins with a zero as a message does. */
const WIDE_JSON = /^\0(?:\0(?:\0[\t\n\r [{]|\xfe\xff)\0\0\0)?[\t\n\r [{]/
export const GRPC_START_BYTES = 8
const TIMEOUT = /^(\d{1,8})([HMSmun])$/
const MAX_TIMEOUT_UNITS = 99_999_999
const UNIT_MS: Readonly<Record<string, number>> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 }

const INVALID_ARGUMENT = 3
const DEADLINE_EXCEEDED = 4
const PERMISSION_DENIED = 7
const RESOURCE_EXHAUSTED = 8
const UNIMPLEMENTED = 12
const INTERNAL = 13
const UNAVAILABLE = 14

/** By the status of an answer of the gateway's own. */
const CODES: Readonly<Record<number, number>> = {
  400: INVALID_ARGUMENT,
  403: PERMISSION_DENIED,
  408: DEADLINE_EXCEEDED,
  413: RESOURCE_EXHAUSTED,
  429: RESOURCE_EXHAUSTED,
  431: RESOURCE_EXHAUSTED,
  501: UNIMPLEMENTED,
  502: UNAVAILABLE,
  503: UNAVAILABLE,
  504: DEADLINE_EXCEEDED,
}

/** By gRPC code, as google/rpc/code.proto maps them. */
const STATUSES = [200, 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401]

export interface GrpcCall {
  /** When its `grpc-timeout` passes, by `performance.now`. */
  readonly deadlineAtMs: number | undefined
}

export function isGrpcType(value: unknown): boolean {
  return typeof value === 'string' && GRPC_TYPE.test(value)
}

/** Whether a body can go on from these bytes as gRPC's messages, each of which begins with a 0 or a 1. */
export function startsAsGrpc(start: Buffer): boolean {
  return (start[0] ?? 0) <= 1 && !WIDE_JSON.test(start.toString('latin1'))
}

/** Undefined for a request that is none. A timeout that cannot be read is left for the service to judge. */
export function grpcCallOf(headers: IncomingHttpHeaders): GrpcCall | undefined {
  if (!isGrpcType(headers['content-type'])) return undefined
  const [, count, unit] = TIMEOUT.exec(String(headers['grpc-timeout'])) ?? []
  return { deadlineAtMs: unit ? performance.now() + Number(count) * (UNIT_MS[unit] as number) : undefined }
}

export function grpcTimeout(ms: number): string {
  const unit = ['m', 'S', 'M'].find((each): boolean => ms / (UNIT_MS[each] as number) <= MAX_TIMEOUT_UNITS) ?? 'H'
  return `${Math.ceil(ms / (UNIT_MS[unit] as number))}${unit}`
}

/** The HTTP status that says the same as a call's trailers. A call with no known code has failed. */
export function statusOfGrpc(trailers: IncomingHttpHeaders): number {
  return STATUSES[Number.parseInt(String(trailers['grpc-status']), 10)] ?? 500
}

/** A problem as a call's trailers. */
export function grpcTrailers({ status, detail, isShed }: Problem, retryAfterSeconds?: number): OutgoingHttpHeaders {
  return {
    'grpc-status': isShed ? UNAVAILABLE : (CODES[status] ?? INTERNAL),
    'grpc-message': detail.replace(/[^ -$&-~]+/g, encodeURIComponent),
    ...(retryAfterSeconds !== undefined && { 'grpc-retry-pushback-ms': retryAfterSeconds * 1000 }),
  }
}
