import type { KeyList } from '../../policy/keys/key-list.ts'
import { type FindKeys, idOf, keysInFiles, nameOf } from '../../policy/keys/origin.ts'
import { loadPolicy } from '../../policy/load.ts'
import type { ApiKeySource, Policy } from '../../policy/model.ts'
import { InputError } from './input-error.ts'

/** Loads a policy with the list of each key URL that is `needed`. Throws `PolicyError` or `InputError`. */
export async function loadAndFetch(path: string, needed: (source: ApiKeySource) => boolean): Promise<Policy> {
  const lists = new Map<string, KeyList | undefined>()
  const findKeys: FindKeys = (origin): KeyList | undefined => {
    if (!lists.has(idOf(origin))) lists.set(idOf(origin), keysInFiles(process.env)(origin))
    return lists.get(idOf(origin))
  }
  let policy = loadPolicy(path, process.env, { findKeys })
  for (const source of policy.callers) {
    if (source.kind !== 'apiKey' || source.origin?.kind !== 'url' || !needed(source)) continue
    // Loaded here so that other policies need no undici.
    const { KeyEndpoint } = await import('../../app/keys/key-endpoint.ts')
    const endpoint = new KeyEndpoint(source.origin)
    try {
      lists.set(idOf(source.origin), await endpoint.fetch())
    } catch (error) {
      throw new InputError(`${path}:${source.line}: cannot fetch ${nameOf(source.origin)}: ${(error as Error).message}`)
    } finally {
      endpoint.close()
    }
    policy = loadPolicy(path, process.env, { findKeys })
  }
  return policy
}
