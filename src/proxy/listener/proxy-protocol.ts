import { parseAddress } from '../../policy/address-ranges.ts'
import type { Ends } from '../workarounds/socket-ends.ts'
import { type Opening, startsWith } from './opening-bytes.ts'

/** A header of HAProxy's PROXY protocol, or the lack of one. */
export interface ProxyHeader extends Opening {
  readonly isMalformed?: true
  /** Of the client's connection to the balancer. Missing for the balancer's own, such as its health checks. */
  readonly ends?: Ends
}

const ABSENT: ProxyHeader = { length: 0 }
const MALFORMED: ProxyHeader = { length: 0, isMalformed: true }

const V1_START = Buffer.from('PROXY ')
const V1_MAX_BYTES = 107
const V1_LINE = /^PROXY (?:UNKNOWN(?: .*)?|TCP[46] (\S+) \S+ (\d{1,5}) (\d{1,5}))$/

const V2_START = Buffer.from('\r\n\r\n\0\r\nQUIT\n')
const V2_FIXED_BYTES = 16
const V2_LOCAL = 0x20
const V2_PROXY = 0x21
/** An address's size, by family. The other families name no IP address. */
const V2_ADDRESS_BYTES: Readonly<Record<number, number>> = { 1: 4, 2: 16 }

/** Undefined until all of it has come. */
export function parseProxyHeader(bytes: Buffer): ProxyHeader | undefined {
  const isText = startsWith(bytes, V1_START)
  const isBinary = startsWith(bytes, V2_START)
  if (isText) return parseText(bytes)
  if (isBinary) return parseBinary(bytes)
  return isText === false && isBinary === false ? ABSENT : undefined
}

function parseText(bytes: Buffer): ProxyHeader | undefined {
  const end = bytes.subarray(0, V1_MAX_BYTES).indexOf('\n')
  if (end < 0) return bytes.length < V1_MAX_BYTES ? undefined : MALFORMED
  const line = bytes.toString('latin1', 0, end)
  const match = line.endsWith('\r') && V1_LINE.exec(line.slice(0, -1))
  if (!match) return MALFORMED
  const [, source, sourcePort, port] = match
  return source ? withEnds(end + 1, source, Number(sourcePort), Number(port)) : { length: end + 1 }
}

/** The extensions that follow the addresses are skipped. */
function parseBinary(bytes: Buffer): ProxyHeader | undefined {
  if (bytes.length < V2_FIXED_BYTES) return undefined
  const command = bytes.readUInt8(12)
  const size = V2_ADDRESS_BYTES[bytes.readUInt8(13) >> 4]
  const length = V2_FIXED_BYTES + bytes.readUInt16BE(14)
  if (command !== V2_LOCAL && command !== V2_PROXY) return MALFORMED
  if (bytes.length < length) return undefined
  if (command === V2_LOCAL || !size) return { length }
  const portsAt = V2_FIXED_BYTES + 2 * size
  if (length < portsAt + 4) return MALFORMED
  const source = bytes.subarray(V2_FIXED_BYTES, V2_FIXED_BYTES + size)
  const text = size === 4 ? source.join('.') : source.toString('hex').replace(/.{4}(?!$)/g, '$&:')
  return withEnds(length, text, bytes.readUInt16BE(portsAt), bytes.readUInt16BE(portsAt + 2))
}

function withEnds(length: number, source: string, remotePort: number, localPort: number): ProxyHeader {
  const remoteAddress = parseAddress(source)?.text
  const isValid = remoteAddress !== undefined && Math.max(remotePort, localPort) < 2 ** 16
  return isValid ? { length, ends: { remoteAddress, remotePort, localPort } } : MALFORMED
}
