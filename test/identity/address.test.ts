import { BlockList } from 'node:net'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { isInRanges, parseAddress, parseAddressRange } from '../../src/policy/address-ranges.ts'
import { enforce } from '../policy/harness.ts'

const POLICY = 'trustedProxies: [10.0.0.0/8, "fd00::/8"]\ntiers: { anonymous: { rate: 1/min } }'
const via = (peer, forwardedFor) => ['GET /', { 'x-forwarded-for': forwardedFor }, { peer }]

test.each([
  [
    'a client cannot pick its bucket directly',
    via('192.0.2.1', '198.51.100.1'),
    via('192.0.2.1', '198.51.100.2'),
    'anonymous',
  ],
  [
    'nor through a trusted hop',
    via('10.0.0.1', '198.51.100.1, 192.0.2.1'),
    via('10.0.0.1', '198.51.100.2, 192.0.2.1'),
    'anonymous',
  ],
  ['clients behind one balancer have a bucket each', via('10.0.0.1', '192.0.2.1'), via('10.0.0.1', '192.0.2.2'), 'ok'],
  ['one IPv6 /64 is one bucket', via('2001:db8::1'), via('2001:DB8:0::2'), 'anonymous'],
  ['another /64 is another', via('2001:db8::1'), via('2001:db8:0:1::1'), 'ok'],
  ['a mapped address is its IPv4 one', via('192.0.2.1'), via('::FFFF:c000:201'), 'anonymous'],
  ['mapped addresses do not share a /64', via('::ffff:192.0.2.1'), via('::ffff:192.0.2.2'), 'ok'],
])('%s', async (_, first, second, outcome) => {
  const { send } = enforce(POLICY)
  expect([await send(...first), await send(...second)]).toEqual(['ok', outcome])
})

test.each([
  ['::ffff:10.0.0.1', '192.0.2.1', '192.0.2.1'],
  ['fd00::1%eth0', '192.0.2.1, 10.0.0.2,fd00::3', '192.0.2.1'],
  ['10.0.0.1', '192.0.2.1:5000', '192.0.2.1'],
  ['10.0.0.1', '[2001:DB8::1]:443', '2001:db8::1'],
  ['10.0.0.1', ['198.51.100.1', '192.0.2.1'], '192.0.2.1'],
  ['10.0.0.1', ', 192.0.2.1 , ,', '192.0.2.1'],
  ['10.0.0.1', '10.0.0.3, 10.0.0.2', '10.0.0.3'],
  ['10.0.0.1', '192.0.2.1, unknown, 10.0.0.2', '10.0.0.2'],
  ['10.0.0.1', '192.0.2.01', '10.0.0.1'],
  ['10.0.0.1', '', '10.0.0.1'],
  ['', '192.0.2.1', 'unknown'],
])('from %j with X-Forwarded-For %j the client is %s', (peer, forwardedFor, address) => {
  expect(enforce(POLICY).classify('GET /', { 'x-forwarded-for': forwardedFor }, peer).address).toBe(address)
})

test.each([
  ['2001:0DB8:0:0:1:0:0:1', 'ip:2001:db8::/64'],
  ['2001::5:6:7:8:9', 'ip:2001:0:0:5::/64'],
  ['::1', 'ip:::/64'],
  ['::ffff:0:c000:201', 'ip:::/64'],
  ['0:0:0:0:0:ffff:192.0.2.1', 'ip:192.0.2.1'],
  ['2001:db8::1::2', undefined],
  ['::1]:80/[', undefined],
  ['192.0.2', undefined],
])('the address %s is the caller %s', (text, callerId) => {
  expect(parseAddress(text)?.callerId).toBe(callerId)
})

test('nobody is trusted by default', () => {
  expect(enforce('').classify('GET /', { 'x-forwarded-for': '192.0.2.1' }, '127.0.0.1')).toMatchObject({
    trustedPeer: false,
    caller: { id: 'ip:127.0.0.1' },
  })
})

test.each([
  ['ipv4', 4, (bytes) => bytes.join('.')],
  ['ipv6', 16, (bytes) => Buffer.from(bytes).toString('hex').match(/.{4}/g).join(':')],
])("%s ranges agree with Node's own", (family, size, write) => {
  const bytes = fc.uint8Array({ minLength: size, maxLength: size })
  fc.assert(
    fc.property(bytes, fc.nat(size * 8), fc.nat(size * 8 - 1), (base, prefix, flippedBit) => {
      const address = write(base.with(flippedBit >> 3, base[flippedBit >> 3] ^ (128 >> (flippedBit & 7))))
      const reference = new BlockList()
      reference.addSubnet(write(base), prefix, family)
      expect(isInRanges([parseAddressRange(`${write(base)}/${prefix}`)], parseAddress(address))).toBe(
        reference.check(address, family),
      )
    }),
    { seed: 1, numRuns: 1000 },
  )
})
