import type { JSONWebKeySet } from 'jose'
import type { z } from 'zod'
import { parseKeySet } from '../key-set.ts'
import type { ApiKeySource, CallerSource, JwtSource } from '../model.ts'
import { type callerSourceSchema, PUBLIC_KEY_ALGORITHMS, SECRET_ALGORITHMS } from '../schema/callers.ts'
import type { WrittenPolicy } from '../schema/policy.ts'
import { listOf } from '../text/wording.ts'
import type { Path } from '../text/yaml-file.ts'
import type { Draft } from './draft.ts'
import { compileKeys, type Tiers } from './keys.ts'

type WrittenSource = Required<z.output<typeof callerSourceSchema>>
type Unnamed<T> = Omit<T, 'name' | 'line'>

const KINDS = ['apiKey', 'jwt', 'header', 'request'] as const

export function compileCallers(draft: Draft, policy: WrittenPolicy, tiers: Tiers): CallerSource[] {
  const sources: CallerSource[] = []
  for (const [index, written] of (policy.callers ?? []).entries()) {
    if (written === undefined) continue
    draft.checkOneOf(['callers', index], written, KINDS, 'apiKey, jwt, header or request in each item of callers')
    const kind = KINDS.find((candidate): boolean => written[candidate] !== undefined)
    if (kind === undefined) continue
    const path = ['callers', index, kind]
    const name = written[kind]?.name ?? written.name ?? kind
    const namesake = sources.find((source): boolean => source.name === name)
    if (name === 'ip') draft.error([...path, 'name'], '"ip" names anonymous callers; use another name')
    if (namesake) {
      draft.error([...path, 'name'], `the source on line ${namesake.line} is also "${name}"; give each its own name`)
    }
    const common = { name, line: draft.line(path) }
    if (written.apiKey) sources.push({ ...common, ...compileApiKeys(draft, path, written.apiKey, tiers) })
    else if (written.jwt) sources.push({ ...common, ...compileJwt(draft, path, written.jwt) })
    else if (written.header) {
      const { from, id, tier, org } = written.header
      sources.push({ ...common, kind: 'header', from, headers: { id, tier, org } })
    } else if (written.request) sources.push({ ...common, kind: 'request', paths: written.request })
  }
  return sources
}

function compileApiKeys(
  draft: Draft,
  path: Path,
  written: WrittenSource['apiKey'],
  tiers: Tiers,
): Unnamed<ApiKeySource> {
  const keys = compileKeys(draft, [...path, 'keys'], written.keys, tiers)
  return { kind: 'apiKey', header: written.header ?? 'x-api-key', ...keys }
}

function compileJwt(draft: Draft, path: Path, written: WrittenSource['jwt']): Unnamed<JwtSource> {
  const { jwks, secret, issuer, audience } = written
  draft.checkOneOf(path, written, ['jwks', 'secret'], 'jwks or secret')
  const missing = (['issuer', 'audience'] as const).filter((key): boolean => written[key] === undefined)
  if (jwks !== undefined && missing.length > 0 && draft.isWhole(path)) {
    draft.error(path, `jwks needs ${listOf(missing, 'and')}, or tokens meant for other services would pass`, 'key')
  }
  const usable: readonly string[] = jwks === undefined ? SECRET_ALGORITHMS : PUBLIC_KEY_ALGORITHMS
  if (written.algorithms?.some((algorithm): boolean => !usable.includes(algorithm)) && (jwks ?? secret)) {
    draft.error([...path, 'algorithms'], `with ${jwks ? 'jwks' : 'secret'}, expected ${listOf(usable)}`)
  }
  const readKeySet = (file: string): JSONWebKeySet =>
    draft.readFile([...path, 'jwks'], file, parseKeySet) ?? { keys: [] }
  return {
    kind: 'jwt',
    header: written.header ?? (written.cookie === undefined ? 'authorization' : undefined),
    cookie: written.cookie,
    keys: typeof jwks === 'string' ? readKeySet(jwks) : (jwks ?? new TextEncoder().encode(secret)),
    algorithms: written.algorithms ?? [...usable],
    issuer,
    audience,
    leewayMs: written.leeway ?? 60_000,
    claims: { id: written.id ?? 'sub', tier: written.tier, org: written.org },
  }
}
