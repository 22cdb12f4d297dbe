import { isIPv4 } from 'node:net'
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

export interface ByFamily<T> {
  readonly v4: T
  readonly v6: T
}

/** The prefix lengths of a `callerId`. */
export const CALLER_PREFIX: ByFamily<number> = { v4: 32, v6: 64 }

const MAX_ADDRESS_LENGTH = 64
const DOT = 46
const ZERO = 48

const IPV6_CHARACTERS = /^([\da-f:.]+)(?:%[\w.-]+)?$/i
const IPV6_GROUPS = 8

export function parseAddress(text: string): Address | undefined {
  if (text.length > MAX_ADDRESS_LENGTH) return undefined
  const unmapped = text.startsWith('::ffff:') ? text.slice(7) : text
  return isIPv4(unmapped) ? ipv4Address(unmapped) : ipv6Address(text)
}

function ipv6Address(written: string): Address | undefined {
  const unzoned = IPV6_CHARACTERS.exec(written)?.[1]
  // The URL parser validates an address and writes it canonically, in hex groups.
  const text = unzoned && URL.parse(`http://[${unzoned}]`)?.hostname.slice(1, -1)
  if (!text) return undefined
  const [head = '', tail = ''] = text.split('::')
  const words = head === '' ? [] : head.split(':')
  const lastWords = tail === '' ? [] : tail.split(':')
  while (words.length + lastWords.length < IPV6_GROUPS) words.push('0')
  const groups = [...words, ...lastWords].map((word): number => Number.parseInt(word, 16))
  if (text.startsWith('::ffff:') && lastWords.length === 3) {
    const [high = 0, low = 0] = groups.slice(6)
    return ipv4Address(`${high >> 8}.${high & 255}.${low >> 8}.${low & 255}`)
  }
  const network = groups.slice(0, 4)
  while (network.at(-1) === 0) network.pop()
  return { text, callerId: `ip:${network.map((group): string => group.toString(16)).join(':')}::/64`, groups }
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
  const network = parseNetwork(written)
  if (!network) throw new BadValue()
  const { groups } = network.address
  return { groups, masks: masksOf(groups, network.prefixBits ?? Infinity) }
}

/** `ADDRESS` or `ADDRESS/BITS`. */
export function parseNetwork(written: string): { address: Address; prefixBits: number | undefined } | undefined {
  const [, text = '', length] = /^([^/]+)(?:\/(\d{1,3}))?$/.exec(written) ?? []
  const address = parseAddress(text)
  if (!address || length === undefined) return address && { address, prefixBits: undefined }
  const isV4 = familyOf(address) === 'v4'
  const prefixBits = Number(length) - (isV4 && text.includes(':') ? 96 : 0)
  return prefixBits < 0 || prefixBits > (isV4 ? 32 : 128) ? undefined : { address, prefixBits }
}

function masksOf(groups: readonly number[], prefixBits: number): number[] {
  const groupBits = groups.length === 1 ? 32 : 16
  return groups.map((_, index): number => {
    const freeBits = groupBits - Math.min(groupBits, Math.max(0, prefixBits - index * groupBits))
    return (2 ** groupBits - 2 ** freeBits) | 0
  })
}

export function familyOf({ groups }: Address): 'v4' | 'v6' {
  return groups.length === 1 ? 'v4' : 'v6'
}

/** Such as `ip:192.0.2.0/24`. The network of one caller has that caller's id. */
export function networkId(address: Address, prefixBits: number): string {
  const { groups, callerId } = address
  if (groups.length === 0 || prefixBits === CALLER_PREFIX[familyOf(address)]) return callerId
  const kept = masksOf(groups, prefixBits).map((mask, index): number => mask & (groups[index] as number))
  if (groups.length === 1) {
    const bits = kept[0] as number
    return `ip:${bits >>> 24}.${(bits >> 16) & 255}.${(bits >> 8) & 255}.${bits & 255}/${prefixBits}`
  }
  while (kept.at(-1) === 0) kept.pop()
  const words = kept.map((group): string => group.toString(16)).join(':')
  return `ip:${words}${kept.length < IPV6_GROUPS ? '::' : ''}/${prefixBits}`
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
