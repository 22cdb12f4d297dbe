import { createPrivateKey, X509Certificate } from 'node:crypto'
import { BadValue } from '../errors.ts'
import type { RedisSettings, RedisTopology, ServerSettings, Upstream } from '../model.ts'
import type { WrittenPolicy } from '../schema/policy.ts'
import type { Path } from '../text/yaml-file.ts'
import type { Draft } from './draft.ts'

type WrittenRedis = Exclude<WrittenPolicy['redis'], string | undefined>

export const DEFAULT_UPSTREAM = 'default'
export const GRPC_HEALTH_CHECK = '/grpc.health.v1.Health/Check'

export function compileUpstream(draft: Draft, path: Path, name: string, written: WrittenPolicy['upstream']): Upstream {
  const settings = written === undefined || Array.isArray(written) ? { url: written ?? [] } : written
  const { concurrency } = settings
  const { min = 1, max = Infinity } =
    typeof concurrency === 'number' ? { min: concurrency, max: concurrency } : (concurrency ?? {})
  if (min > max) draft.error([...path, 'concurrency', 'min'], `min is above max; expected at most ${max}`)
  if (settings.ca !== undefined && !settings.url.some((url): boolean => url.startsWith('https:'))) {
    const kind = settings.url[0]?.startsWith('unix:') ? 'a Unix socket' : 'an http:// URL'
    draft.error([...path, 'ca'], `ca has no effect on ${kind}; use https://`, 'key')
  }
  if (settings.healthCheck === GRPC_HEALTH_CHECK && settings.protocol !== 'h2') {
    draft.error([...path, 'healthCheck'], "gRPC's health check needs protocol: h2")
  }
  return {
    name,
    urls: [...new Set(settings.url)],
    healthCheck: settings.healthCheck,
    affinity: settings.affinity,
    protocol: settings.protocol ?? 'http1',
    timeoutMs: settings.timeout ?? 30_000,
    connectTimeoutMs: settings.connectTimeout ?? 3000,
    concurrency: { min, max },
    maxStreams: settings.maxStreams ?? 10_000,
    shared: settings.shared ?? true,
    host: settings.host,
    ca: readPem(draft, [...path, 'ca'], settings.ca, 'certificate'),
  }
}

export function compileUpstreams(draft: Draft, policy: WrittenPolicy, main: Upstream): Map<string, Upstream> {
  const upstreams = new Map([[main.name, main]])
  for (const [name, written] of Object.entries(policy.upstreams ?? {})) {
    const path = ['upstreams', name]
    draft.checkName(path, 'upstream')
    if (name === DEFAULT_UPSTREAM) draft.error(path, '"default" is the top-level upstream; use another name', 'key')
    else upstreams.set(name, compileUpstream(draft, path, name, written))
  }
  return upstreams
}

export function compileRedis(draft: Draft, written: WrittenPolicy['redis']): RedisSettings | undefined {
  if (written === undefined) return undefined
  const settings: WrittenRedis = typeof written === 'string' ? { url: written } : written
  draft.checkOneOf(['redis'], settings, ['url', 'cluster', 'sentinel'], 'url, cluster or sentinel')
  const topology = topologyOf(settings)
  if (topology === undefined) return undefined
  const hasTlsUrl = [settings.url, ...(settings.cluster ?? [])].some((url): boolean => /^rediss:/.test(url ?? ''))
  if (hasTlsUrl && settings.tls === false) draft.error(['redis', 'tls'], 'a rediss:// URL means TLS; use redis://')
  const files = typeof settings.tls === 'object' ? settings.tls : {}
  const ca = readPem(draft, ['redis', 'tls', 'ca'], files.ca, 'certificate')
  const { servername } = files
  const keyPair = readKeyPair(draft, ['redis', 'tls'], files)
  return {
    topology,
    timeoutMs: settings.timeout ?? 100,
    prefix: settings.prefix ?? 'spillway',
    username: settings.username || undefined,
    password: settings.password || undefined,
    tls: settings.tls || hasTlsUrl ? { ...(ca && { ca }), ...keyPair, ...(servername && { servername }) } : undefined,
  }
}

function topologyOf({ url, cluster, sentinel }: WrittenRedis): RedisTopology | undefined {
  if (cluster) return { kind: 'cluster', urls: cluster }
  if (!sentinel) return url ? { kind: 'standalone', url } : undefined
  const { name, nodes, username, password } = sentinel
  return { kind: 'sentinel', name, nodes, username: username || undefined, password: password || undefined }
}

export function compileServer(draft: Draft, { server: written = {}, trustedProxies }: WrittenPolicy): ServerSettings {
  if (written.proxyProtocol && !trustedProxies?.length) {
    const message = "a PROXY header is believed only from trustedProxies; list the balancer's addresses there"
    draft.error(['server', 'proxyProtocol'], message, 'key')
  }
  return {
    tls: readKeyPair(draft, ['server', 'tls'], written.tls ?? {}),
    proxyProtocol: written.proxyProtocol ?? false,
    maxHeaderBytes: written.maxHeaderSize ?? 64 * 2 ** 10,
    maxBodyBytes: written.maxBodySize ?? 16 * 2 ** 30,
    bodyReadBytes: written.bodyReadSize ?? 8 * 2 ** 20,
    headersTimeoutMs: written.headersTimeout ?? 30_000,
    stallTimeoutMs: written.stallTimeout ?? 60_000,
    idleTimeoutMs: written.idleTimeout,
    maxConnections: written.maxConnections ?? 50_000,
    drainDelayMs: written.drainDelay ?? 0,
    drainTimeoutMs: written.drainTimeout ?? 25_000,
    accessLog: written.accessLog ?? false,
  }
}

function readKeyPair(draft: Draft, path: Path, files: { cert?: string; key?: string }): ServerSettings['tls'] {
  if ((files.cert === undefined) !== (files.key === undefined) && draft.isWhole(path)) {
    draft.error(path, 'expected both cert and key, or neither')
  }
  const cert = readPem(draft, [...path, 'cert'], files.cert, 'certificate')
  const key = readPem(draft, [...path, 'key'], files.key, 'private key')
  if (cert === undefined || key === undefined) return undefined
  if (!new X509Certificate(cert).checkPrivateKey(createPrivateKey(key))) {
    draft.error([...path, 'key'], 'this is not the private key of the first certificate in cert')
  }
  return { cert, key }
}

function readPem(
  draft: Draft,
  path: Path,
  file: string | undefined,
  kind: 'certificate' | 'private key',
): string | undefined {
  if (file === undefined) return undefined
  return draft.readFile(path, file, (pem): string => {
    try {
      if (kind === 'certificate') new X509Certificate(pem)
      else createPrivateKey(pem)
    } catch {
      throw new BadValue(`expected a ${kind} in PEM form, not encrypted`)
    }
    return pem
  })
}
