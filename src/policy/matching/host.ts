import { domainToASCII } from 'node:url'
import { BadValue } from '../errors.ts'

/** A Host header without its letter case, port and trailing dot. */
export function normalizeHost(authority: string): string {
  const portAt = authority.indexOf(':', authority.lastIndexOf(']') + 1)
  const host = (portAt < 0 ? authority : authority.slice(0, portAt)).toLowerCase()
  return host.endsWith('.') ? host.slice(0, -1) : host
}

export function parseHost(written: string): string {
  const host = normalizeHost(/[/*]/.test(written) ? '' : domainToASCII(written))
  if (host === '') throw new BadValue()
  return host
}
