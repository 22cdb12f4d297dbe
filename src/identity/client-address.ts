import { type Address, type AddressRange, isInRanges, parseAddress } from '../policy/address-ranges.ts'

/** For a socket that closed before its address was read, or a log line with a host name in its place. */
const UNKNOWN: Address = { text: 'unknown', callerId: 'ip:unknown', groups: [] }

const WITH_PORT = /^\[([^\]]+)\](?::\d+)?$|^([\d.]+):\d+$/
const MAX_HOPS = 32

export function peerAddress(peer: string): Address {
  return parseAddress(peer) ?? UNKNOWN
}

/**
 * Walks X-Forwarded-For from a trusted peer leftwards, to the first address that is not a trusted proxy. Whatever
 * stands left of that one the client wrote. An entry that is no address ends the walk at the proxy that reported it.
 */
export function forwardedAddress(
  peer: Address,
  forwardedFor: string,
  trustedProxies: readonly AddressRange[],
): Address {
  let address = peer
  let end = forwardedFor.length
  for (let hops = 0; end > 0 && hops < MAX_HOPS; hops++) {
    const commaAt = forwardedFor.lastIndexOf(',', end - 1)
    const entry = forwardedFor.slice(commaAt + 1, end).trim()
    end = commaAt
    if (entry === '') continue
    const hop = parseAddress(entry) ?? parseWithPort(entry)
    if (hop === undefined) break
    address = hop
    if (!isInRanges(trustedProxies, hop)) break
  }
  return address
}

function parseWithPort(entry: string): Address | undefined {
  const match = WITH_PORT.exec(entry)
  return match ? parseAddress(match[1] ?? match[2] ?? '') : undefined
}
