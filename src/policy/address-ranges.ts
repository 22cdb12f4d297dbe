import { isIP, isIPv4 } from 'node:net'
import ipaddr from 'ipaddr.js'
import { LRUCache } from 'lru-cache'
import { BadValue } from './errors.ts'

export interface Address {
  /** In its one canonical spelling. An IPv4-mapped address is its IPv4 one. */
  readonly text: string
  /** `ip:ADDRESS`, with IPv6 by /64 because one subscriber holds that many addresses. */
  readonly callerId: string
  /** One 32-bit group for IPv4, or eight of 16 bits for IPv6. */
  readonly groups: readonly number[]
}

export interface AddressRange {
  readonly groups: readonly number[]
  readonly masks: readonly number[]
}

const MAX_ADDRESS_LENGTH = 64
const DOT = 46
const ZERO = 48

/** IPv6 takes microseconds to parse. IPv4 takes less than a look-up here would. */
const recentIPv6 = new LRUCache<string, Address>({ max: 10_000 })

export function parseAddress(text: string): Address | undefined {
  if (text.length > MAX_ADDRESS_LENGTH) return undefined
  const unmapped = text.startsWith('::ffff:') ? text.slice(7) : text
  if (isIPv4(unmapped)) return ipv4Address(unmapped)
  const recent = recentIPv6.get(text)
  if (recent !== undefined || isIP(text) !== 6) return recent
  const [unzoned = ''] = text.split('%')
  if (!ipaddr.IPv6.isValid(unzoned)) return undefined
  const parsed = ipaddr.IPv6.parse(unzoned)
  const network = new ipaddr.IPv6([...parsed.parts.slice(0, 4), 0, 0, 0, 0])
  const address = parsed.isIPv4MappedAddress()
    ? ipv4Address(parsed.toIPv4Address().toString())
    : { text: parsed.toRFC5952String(), callerId: `ip:${network.toRFC5952String()}/64`, groups: parsed.parts }
  // A copy, because a slice would keep the whole header that it came from alive.
  recentIPv6.set(Buffer.from(text).toString(), address)
  return address
}

function ipv4Address(text: string): Address {
  let bits = 0
  let octet = 0
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index)
    if (code === DOT) {
      bits = (bits << 8) | octet
      octet = 0
    } else octet = octet * 10 + code - ZERO
  }
  return { text, callerId: `ip:${text}`, groups: [(bits << 8) | octet] }
}

export function parseAddressRange(written: string): AddressRange {
  const [, text = '', length] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(written) ?? []
  const groups = parseAddress(text)?.groups ?? []
  const groupBits = groups.length === 1 ? 32 : 16
  const allBits = groups.length * groupBits
  const mappedBits = groups.length === 1 && text.includes(':') ? 96 : 0
  const prefixBits = length === undefined ? allBits : Number(length) - mappedBits
  if (groups.length === 0 || prefixBits < 0 || prefixBits > allBits) throw new BadValue()
  const masks = groups.map((_, index): number => {
    const freeBits = groupBits - Math.min(groupBits, Math.max(0, prefixBits - index * groupBits))
    return (2 ** groupBits - 2 ** freeBits) | 0
  })
  return { groups, masks }
}

export function isInRanges(ranges: readonly AddressRange[], { groups }: Address): boolean {
  for (const range of ranges) {
    let inside = range.groups.length === groups.length
    for (let index = 0; inside && index < groups.length; index++) {
      inside = (((groups[index] ?? 0) ^ (range.groups[index] ?? 0)) & (range.masks[index] ?? 0)) === 0
    }
    if (inside) return true
  }
  return false
}
