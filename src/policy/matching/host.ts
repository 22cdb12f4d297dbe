import { domainToASCII } from 'node:url'
import { BadValue } from '../errors.ts'
import { normalizeText } from './target.ts'

/** Its last label starts with a letter, so it is no IPv4 address in another base. */
const PLAIN_NAME = /^(?:[a-z\d-]+\.)*[a-z][a-z\d-]*$/
const MAX_AUTHORITY_LENGTH = 1024

/** One spelling for a host, whatever its letter case, port, final dots or encoding, or the form of its address. */
export function normalizeHost(authority: string): string {
  const hostAndPort = authority.slice(authority.lastIndexOf('@') + 1)
  const portAt = hostAndPort.indexOf(':', hostAndPort.startsWith('[') ? hostAndPort.indexOf(']') : 0)
  const written = (portAt < 0 ? hostAndPort : hostAndPort.slice(0, portAt)).slice(0, MAX_AUTHORITY_LENGTH)
  const lowerCase = written.toLowerCase()
  if (PLAIN_NAME.test(lowerCase)) return lowerCase
  return (domainToASCII(normalizeText(written)) || lowerCase).replace(/(?<!\.)\.+$/, '')
}

/** A name, or `*.NAME` for every name under it. */
export function parseHost(written: string): string {
  const star = written.startsWith('*.') ? '*.' : ''
  const name = written.slice(star.length)
  const host = normalizeHost(/[/*]/.test(name) ? '' : domainToASCII(name))
  if (host === '') throw new BadValue()
  return star + host
}

/** Whether a policy's `host`, or the lack of one, takes in this host or this narrower wildcard. */
export function coversHost(wanted: string | undefined, host: string): boolean {
  return wanted === undefined || wanted === host || (wanted.startsWith('*') && host.endsWith(wanted.slice(1)))
}

/** Lower for the narrower of two that cover one host. */
export function hostBreadth(host: string | undefined): number {
  if (host === undefined) return 1
  return host.startsWith('*') ? 1 / host.length : 0
}
