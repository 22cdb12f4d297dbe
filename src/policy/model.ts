import type { JSONWebKeySet } from 'jose'
import type { AddressRange, ByFamily } from './address-ranges.ts'
import type { Problem } from './errors.ts'
import type { CallerFields, KeyTable } from './keys/table.ts'
import type { Condition, FieldName } from './matching/condition.ts'
import type { Pattern } from './matching/pattern.ts'
import type { Priority } from './priority.ts'

/** One immutable, validated snapshot of a policy file, with every default filled in. */
export interface Policy {
  /** Equal on gateways that run the same policy. It reveals no secret. */
  readonly digest: string
  /** The policy file and every file that it names, as absolute paths with symlinks unresolved. */
  readonly files: readonly string[]
  /** By name. The top-level `upstream` is named `default`. */
  readonly upstreams: ReadonlyMap<string, Upstream>
  /** `self`, if the policy has no `upstream`. */
  readonly defaultUpstream: Upstream
  /** Stands for the routes of the application that Spillway is a plugin of. It has no `urls`. */
  readonly self: Upstream
  readonly redis: RedisSettings | undefined
  /** Where a gateway without Redis keeps its long quotas, as an absolute path. Undefined leaves the place to it. */
  readonly stateFile: string | undefined
  readonly server: ServerSettings
  /** Origins whose pages may read refusals. `*` stands for any. */
  readonly corsOrigins: ReadonlySet<string>
  readonly trustedProxies: readonly AddressRange[]
  readonly callers: readonly CallerSource[]
  /** Always holds `anonymous`. */
  readonly tiers: ReadonlyMap<string, Tier>
  readonly anonymousTier: Tier
  /** For a named caller whose tier is missing or unknown. */
  readonly defaultTier: Tier
  /** One for each pattern, in the policy's order. */
  readonly endpoints: readonly Endpoint[]
  /** The endpoint of requests that match none. It is not among `endpoints`. */
  readonly unmatched: Endpoint
  /** What CORS preflights count as, and their allowance for each address if the policy has any limit. */
  readonly preflight: { readonly endpoint: Endpoint; readonly rule: Rule | undefined }
  /** Each tier's own limit, then the named ones. */
  readonly limits: readonly Limit[]
  readonly shedding: { readonly status: 429 | 503; readonly shadow: boolean }
  /** A fixed spread for Retry-After. Undefined lets it grow with the crowd. */
  readonly jitterMs: number | undefined
  /** What is allowed but probably not meant. */
  readonly warnings: readonly Problem[]
}

export interface Upstream {
  readonly name: string
  /** Origins such as `http://127.0.0.1:3000`, or `unix:/PATH`. Each address of a name is a replica. */
  readonly urls: readonly string[]
  /** The path, and any query, that each replica is asked for. */
  readonly healthCheck: string | undefined
  readonly affinity: Affinity | undefined
  readonly protocol: 'http1' | 'h2'
  /** Until the response's headers. */
  readonly timeoutMs: number
  readonly connectTimeoutMs: number
  /** Bounds on the adaptive limit, for the whole fleet. The defaults are 1 and Infinity. */
  readonly concurrency: { readonly min: number; readonly max: number }
  readonly maxStreams: number
  readonly shared: boolean
  /** Sent as Host in place of the client's. */
  readonly host: string | undefined
  /** PEM text of a private certificate authority. */
  readonly ca: string | undefined
}

/** The key that keeps a session's requests on one replica. A header's name is in lower case. */
export type Affinity =
  { readonly kind: 'caller' | 'ip' } | { readonly kind: 'cookie' | 'header'; readonly name: string }

export type RedisTopology =
  | { readonly kind: 'standalone'; readonly url: string }
  | { readonly kind: 'cluster'; readonly urls: readonly string[] }
  | {
      readonly kind: 'sentinel'
      readonly name: string
      readonly nodes: readonly { readonly host: string; readonly port: number }[]
      /** For the sentinels themselves. */
      readonly username: string | undefined
      readonly password: string | undefined
    }

export interface RedisSettings {
  readonly topology: RedisTopology
  readonly timeoutMs: number
  readonly prefix: string
  /** For the data nodes, where a URL does not carry them. */
  readonly username: string | undefined
  readonly password: string | undefined
  /** Set by `tls` or by a `rediss://` URL. All but `servername` are PEM text. */
  readonly tls: Readonly<Partial<Record<'ca' | 'cert' | 'key' | 'servername', string>>> | undefined
}

export interface ServerSettings {
  /** PEM text. */
  readonly tls: { readonly cert: string; readonly key: string } | undefined
  /** Whether a trusted proxy may start a connection with a PROXY header. */
  readonly proxyProtocol: boolean
  readonly maxHeaderBytes: number
  readonly maxBodyBytes: number
  /** The largest body that rules look into. */
  readonly bodyReadBytes: number
  readonly headersTimeoutMs: number
  /** How long a client may send none of its body, or read none of a response. */
  readonly stallTimeoutMs: number
  /** How long a connection is kept between requests. Undefined lets it depend on the peer. */
  readonly idleTimeoutMs: number | undefined
  readonly maxConnections: number
  /** How long readiness fails before the listener closes, so that a balancer can react. */
  readonly drainDelayMs: number
  readonly drainTimeoutMs: number
  readonly accessLog: boolean
}

export interface Tier {
  readonly name: string
  readonly maxPriority: Priority
  readonly trustPriority: boolean
  readonly line: number | undefined
}

export interface Endpoint {
  /** Its pattern and any `when`, such as `GET /users/{id}`. Unique in a policy, and stable across reloads. */
  readonly name: string
  readonly cost: number
  readonly priority: Priority
  readonly exempt: boolean
  readonly holdSlot: boolean
  /** In place of its upstream's. */
  readonly timeoutMs: number | undefined
  /** A name, or `*.NAME`. */
  readonly host: string | undefined
  readonly when: readonly Condition[]
  /** Undefined when it takes that of the next broader match. */
  readonly upstream: Upstream | undefined
  /** For an exempt endpoint, the paths that earn it. */
  readonly exemptSpelling: RegExp | undefined
  /** This and `line` are undefined for the endpoints of unmatched requests and of preflights. */
  readonly pattern: Pattern | undefined
  readonly line: number | undefined
}

export type Algorithm = 'token-bucket' | 'leaky-bucket' | 'fixed-window' | 'sliding-window'

export interface Rate {
  readonly amount: number
  /** A month counts as 30 days here. */
  readonly periodMs: number
  /** Set when the period was written in months, which a clock-aligned fixed window takes from the calendar. */
  readonly months: number | undefined
}

/** The numbers of one limit for one tier or overridden caller. Built once a policy, so it can key a WeakMap. */
export interface Rule {
  /** The limit's name: letters, digits, `_`, `-` and `.` only. */
  readonly name: string
  /** Undefined when the rule only bounds concurrency. */
  readonly rate: Rate | undefined
  readonly algorithm: Algorithm
  readonly burst: number
  readonly maxDelayMs: number
  readonly align: 'clock' | 'caller'
  /** Whose midnights end a fixed window of whole days. Undefined for UTC. */
  readonly timeZone: string | undefined
  /** How long a key stays refused once it is over the rate. */
  readonly banMs: number | undefined
  readonly concurrent: number | undefined
  /** Undefined for exact counting. */
  readonly syncMs: number | undefined
  readonly onStoreFailure: 'local' | 'allow' | 'deny'
  readonly shadow: boolean
  /** Undefined when the charge is final once the request is forwarded. */
  readonly settlement: Settlement | undefined
}

/** How the response corrects a charge. */
export interface Settlement {
  /** Whether a response with this status keeps the charge. */
  counts(status: number): boolean
  /** A charge that awaits its status must refuse nobody, since a success will return it. */
  readonly limitsFailures: boolean
  /** The first that the response has counts. */
  readonly actual: readonly ActualCost[] | undefined
}

/** Which of a language model's tokens a limit counts. */
export type TokenPart = 'input' | 'output' | 'total'

export type ActualCost =
  | { readonly from: 'header'; readonly name: string }
  | { readonly from: 'body'; readonly path: readonly string[] }
  | { readonly from: 'tokens'; readonly part: TokenPart }
  | { readonly from: 'seconds' }

export interface Limit {
  readonly name: string
  readonly line: number | undefined
  /** Whether it is the limit of the tier of this name. */
  readonly isTier: boolean
  /** Undefined for every request. */
  readonly match: readonly Pattern[] | undefined
  readonly except: readonly Pattern[]
  readonly host: string | undefined
  readonly when: readonly Condition[]
  readonly per: readonly KeyPart[]
  /** The entries of `when` and the parts of `per` that are in the body. */
  readonly bodyFields: readonly FieldName[]
  /** The bits of an address that `ip` counts by. Undefined for a caller's own. */
  readonly prefix: ByFamily<number> | undefined
  /** What a request is charged on entry: by its method, else `cost`, else the endpoint's cost. */
  readonly costByMethod: ReadonlyMap<string, number>
  readonly cost: number | undefined
  readonly shadow: boolean
  /** A tier that is absent skips this limit. */
  readonly terms: ReadonlyMap<Tier, Terms>
  /** By caller id or network id, in place of `terms`. */
  readonly overrides: ReadonlyMap<string, ReadonlyMap<Tier, Terms>>
  /** The prefix lengths of the addresses and networks in `overrides`, longest first. */
  readonly overriddenPrefixes: ByFamily<readonly number[]>
}

/** What one limit asks of one tier or overridden caller. */
export interface Terms {
  /** Undefined for `deny`. */
  readonly rule: Rule | undefined
  /** Tells apart the numbers of one limit. Empty for those that no tier or caller has to itself. */
  readonly pool: string
  /** Sets these callers' counters apart in a limit that callers share. */
  readonly counter?: string
  readonly line: number
}

export type KeyPart =
  | { readonly kind: 'caller' | 'org' | 'ip' | 'endpoint' | 'all' }
  | { readonly kind: 'param' | 'header' | 'query'; readonly name: string }
  | (FieldName & { readonly kind: 'cookie' | 'body' })

export type CallerSource = ApiKeySource | JwtSource | HeaderSource | RequestSource

interface Source {
  /** What its callers' ids start with. */
  readonly name: string
  readonly line: number
}

export interface ApiKeySource extends Source {
  readonly kind: 'apiKey'
  readonly header: string
  readonly keys: KeyTable
  /** Undefined when the policy itself lists the keys. */
  readonly origin: KeyOrigin | undefined
  /** Its URL has given no list so far, and `keys` is empty. */
  readonly isAwaited?: boolean
  /** The digest of the list's last key, if the text stops where more of that key could follow. */
  readonly unfinished?: string | undefined
}

export type KeyOrigin = { readonly kind: 'file'; readonly path: string } | KeyUrl

/** Its `url` and `headers` may hold secrets. */
export interface KeyUrl {
  readonly kind: 'url'
  readonly url: string
  readonly headers: Readonly<Record<string, string>>
  readonly everyMs: number
}

export interface JwtSource extends Source {
  readonly kind: 'jwt'
  /** Where the token is. At least one is set. */
  readonly header: string | undefined
  readonly cookie: string | undefined
  /** A shared secret, a key set from a file, or where to fetch one. */
  readonly keys: Uint8Array | JSONWebKeySet | URL
  readonly algorithms: string[]
  readonly issuer: string[] | undefined
  readonly audience: string[] | undefined
  /** How far the issuer's clock may be from ours, for `nbf` and `exp`. */
  readonly leewayMs: number
  readonly claims: CallerFields
}

export interface HeaderSource extends Source {
  readonly kind: 'header'
  readonly from: readonly AddressRange[]
  readonly headers: CallerFields
}

export interface RequestSource extends Source {
  readonly kind: 'request'
  /** Dotted paths from Fastify's request. */
  readonly paths: CallerFields
}

export type { CallerFields }
