import { isIP } from 'node:net'
import { z } from 'zod'
import { HEADER_NAME } from '../matching/condition.ts'
import { parseHost } from '../matching/host.ts'
import type { Affinity } from '../model.ts'
import { nearest } from '../text/wording.ts'
import {
  choice,
  count,
  demand,
  duration,
  fields,
  filePath,
  flag,
  matching,
  numeric,
  oneOrMany,
  scalar,
  text,
  timeout,
} from './fields.ts'
import { parseBytes } from './units.ts'

function parseOrigin(written: string): string {
  demand(/^https?:\/\//i.test(written) && URL.canParse(written))
  const url = new URL(written)
  demand(url.username === '' && url.password === '', 'expected no credentials in the URL: they would not be sent')
  demand(
    url.pathname === '/' && url.search === '' && url.hash === '',
    'expected only a scheme, host and port, with no path or query: requests keep their own',
  )
  return url.origin
}

/** Linux's limit. Node would cut a longer path short, and so connect to another socket. */
const MAX_SOCKET_PATH_BYTES = 107

/** nginx's `http://unix:/PATH` gets the same advice as a relative path. */
function parseUpstreamUrl(written: string): string {
  if (!/^(https?:\/\/)?unix:(?!\d)/i.test(written)) return parseOrigin(written)
  const path = /^unix:(?:\/\/)?(\/[^/\p{Cc}]\P{Cc}*)$/iu.exec(written)?.[1]
  demand(path, "expected unix: and the socket's absolute path, as in unix:/run/app.sock")
  demand(
    Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES,
    `expected a socket path of at most ${MAX_SOCKET_PATH_BYTES} bytes`,
  )
  return `unix:${path}`
}

const AFFINITY = 'caller, ip, cookie.NAME or header.NAME'

function parseAffinity(written: string): Affinity {
  const [word = '', ...rest] = written.split('.')
  const [kind, name] = [word.toLowerCase(), rest.join('.')]
  if ((kind === 'caller' || kind === 'ip') && rest.length === 0) return { kind }
  if (kind === 'cookie' && HEADER_NAME.test(name)) return { kind, name }
  const guess = nearest(kind, rest.length > 0 ? ['cookie', 'header'] : ['caller', 'ip'])
  const hint = guess && guess !== kind ? `; did you mean "${[guess, ...rest].join('.')}"?` : ''
  demand(kind === 'header' && HEADER_NAME.test(name), `expected ${AFFINITY}${hint}`)
  return { kind, name: name.toLowerCase() }
}

const origins = oneOrMany(scalar('a URL such as http://127.0.0.1:3000', parseUpstreamUrl, { secret: true }))

export const upstreamSchema = z.union([
  origins,
  fields({
    url: origins.describe('A URL or unix:/PATH, or a list of them. Each address of a name is a replica.'),
    healthCheck: matching('a path such as /healthz, in ASCII with no spaces', /^\/[!"$-~]*$/, { json: {} })
      .optional()
      .describe('A path that each replica is asked for every 2s. Replicas are judged by their real answers too.'),
    affinity: scalar(AFFINITY, parseAffinity)
      .optional()
      .describe(`Keeps requests with the same key on one replica: ${AFFINITY}.`),
    protocol: choice(['http1', 'h2'])
      .optional()
      .describe('h2 is HTTP/2, as gRPC needs. It is cleartext for an http URL. Default: http1.'),
    timeout: timeout.optional().describe("The longest wait for the response's headers. Default: 30s."),
    connectTimeout: timeout.optional().describe('Default: 3s.'),
    concurrency: z
      .union([count, fields({ min: count.optional(), max: count.optional() })])
      .optional()
      .describe('Bounds on the adaptive limit. One number fixes it.'),
    maxStreams: count.optional().describe('Open streams, large uploads and slow readers. Default: 10000.'),
    shared: flag.optional().describe("False keeps this upstream's limit out of the fleet. Default: true."),
    host: matching('a host name, with or without a port', /^[\w.:[\]-]+$/)
      .optional()
      .describe("Sent as Host in place of the client's."),
    ca: filePath.optional().describe('A PEM file of the authority that signed its certificate.'),
  }),
])

function parseRedisUrl(written: string): string {
  demand(/^rediss?:\/\//.test(written))
  const encoding = 'expected redis://[USER:PASSWORD@]HOST[:PORT][/DB], with the password percent-encoded'
  demand(URL.canParse(written) && !/%(?![0-9a-f]{2})/i.test(written), encoding)
  const url = new URL(written)
  demand(url.hostname !== '' && /^(\/\d*)?$/.test(url.pathname) && url.hash === '', encoding)
  return written
}

function parseNode(written: string): { host: string; port: number } {
  const match = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d+)$/i.exec(written)
  const port = Number(match?.[3])
  demand(match && port > 0 && port < 65_536)
  return { host: match[1] ?? match[2] ?? '', port }
}

/** TLS sends a name, never an address. */
function parseServerName(written: string): string {
  demand(/^[\w-]+(\.[\w-]+)*\.?$/.test(written) && !isIP(written))
  return written.replace(/\.$/, '')
}

const REDIS_URL = 'a URL such as redis://127.0.0.1:6379'
const redisUrl = scalar(REDIS_URL, parseRedisUrl, { secret: true })
const redisUrlOrNone = scalar(REDIS_URL, (url): string => url && parseRedisUrl(url), { secret: true })
const credential = matching('some text', /^/, { secret: true }).optional()

export const redisSchema = z.union([
  redisUrlOrNone,
  fields({
    url: redisUrlOrNone.optional(),
    cluster: oneOrMany(redisUrl).optional().describe('The URLs of some of its nodes.'),
    sentinel: fields({
      name: text,
      nodes: oneOrMany(scalar('HOST:PORT', parseNode, { secret: true })),
      username: credential,
      password: credential,
    }).optional(),
    timeout: timeout.optional().describe('How long a request waits for Redis. Default: 100ms.'),
    prefix: matching('text without spaces or braces', /^[^\s{}]{1,100}$/)
      .optional()
      .describe('Gateways with the same Redis and prefix are one fleet. Default: spillway.'),
    username: credential,
    password: credential,
    tls: z
      .union([
        flag,
        fields({
          ca: filePath.optional(),
          cert: filePath.optional(),
          key: filePath.optional(),
          servername: scalar('a host name such as cache.example.com, with no port', parseServerName)
            .optional()
            .describe(
              "The name that every node's certificate must hold. Default: its own, or any that the policy lists.",
            ),
        }),
      ])
      .optional(),
  }),
])

const parseBodyBytes = (size: string): number => (/^unlimited$/i.test(size) ? Infinity : parseBytes(size))

export const serverSchema = fields({
  tls: fields({ cert: filePath, key: filePath }).optional().describe('PEM files for the listener.'),
  proxyProtocol: flag.optional().describe("Take the client's address from the PROXY header of a trusted proxy."),
  maxHeaderSize: numeric('a size from 1KB to 16MB', parseBytes, (n): boolean => n >= 2 ** 10 && n <= 2 ** 24)
    .optional()
    .describe('Default: 64KB.'),
  maxBodySize: numeric('a size such as 10MB, or unlimited', parseBodyBytes, (n): boolean => n > 0)
    .optional()
    .describe('Default: 16GB.'),
  bodyReadSize: numeric('a size up to 64MB', parseBytes, (n): boolean => n <= 2 ** 26)
    .optional()
    .describe('The largest body that rules with body.PATH or graphql.field look into. Default: 8MB.'),
  headersTimeout: timeout.optional().describe('How long a client may take to send its headers. Default: 30s.'),
  stallTimeout: timeout.optional().describe('How long a client may send or read nothing. Default: 60s.'),
  idleTimeout: timeout
    .optional()
    .describe("How long a connection is kept between requests. Default: 75s, and 20min for a proxy's."),
  maxConnections: count.optional().describe('Default: 50000.'),
  maxStreams: count.optional().describe("Open streams of a Fastify application's own routes. Default: 10000."),
  drainDelay: duration.optional().describe('How long readiness fails before the listener closes. Default: 0s.'),
  drainTimeout: duration.optional().describe('How long requests in flight may take at shutdown. Default: 25s.'),
  accessLog: flag.optional().describe('Writes a JSON line to standard output for every request. Default: false.'),
})

export const corsSchema = fields({
  origins: oneOrMany(
    scalar('an origin such as https://app.example.com, or "*"', (origin): string => {
      if (origin === '*') return origin
      demand(!origin.includes('*'), 'expected a whole origin, or "*" alone for any')
      // Apps in a web view have origins such as capacitor://localhost.
      return /^(?!https?:)[a-z][a-z\d+.-]*:\/\/[\w.:-]+$/.test(origin) ? origin : parseOrigin(origin)
    }),
  ),
})

export const hostSchema = scalar('a host name such as api.example.com or "*.example.com", with no port', parseHost)
