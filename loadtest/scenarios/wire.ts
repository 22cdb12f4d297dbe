// What the clients, the gateways' configurations and the service agree on.
import type { Priority } from '../../src/policy/priority.ts'

export const LOOPBACK = '127.0.0.1'
/** Tells the modelled service which work to do, and HAProxy which backend to use. Spillway has only the path. */
export const ROUTE_HEADER = 'x-route'
/** On the service's answers, so that its own 503 is not taken for a gateway's refusal. */
export const SERVICE_HEADER = 'x-service'

/** Each class has a host name, so that paths are the same as in virtual time. Nothing ever resolves it. */
export const hostOf = (priority: Priority): string => `${priority}.invalid`
