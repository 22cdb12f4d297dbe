import { resolve } from 'node:path'
import { BadValue, PolicyError } from '../policy/errors.ts'
import type { KeyList } from '../policy/keys/key-list.ts'
import { idOf } from '../policy/keys/origin.ts'
import { loadPolicy } from '../policy/load.ts'
import type { KeyOrigin, Policy } from '../policy/model.ts'
import type { Environment } from '../policy/text/environment.ts'
import { readTextFile } from '../policy/text/read-file.ts'
import { KeyLists } from './keys/key-lists.ts'
import type { KeysContext } from './keys/remote-key-list.ts'

/** A policy, and what it was compiled from: each file's text, and each key list by the id of its origin. */
export interface Loaded {
  readonly policy: Policy
  readonly texts: ReadonlyMap<string, string>
  readonly lists: ReadonlyMap<string, KeyList | undefined>
}

interface ReaderContext extends KeysContext {
  /** This key file is about to be read for the first time, which may take seconds. */
  onKeyFile(path: string): void
}

/** Reads a gateway's policy again and again. Calls must not overlap. */
export class PolicyReader {
  readonly #path: string
  readonly #env: Environment
  readonly #context: ReaderContext
  readonly #lists: KeyLists
  #inUse: readonly KeyOrigin[] = []
  #closed = false

  constructor(path: string, env: Environment, context: ReaderContext) {
    this.#path = path
    this.#env = env
    this.#context = context
    this.#lists = new KeyLists(env, context)
  }

  /** `policyText` stands in for the policy's file. Rejects with `PolicyError`. */
  async read(policyText?: string): Promise<Loaded> {
    await this.#lists.rereadFiles()
    // Only compiling tells which lists the policy names, so one that names a new list is compiled again.
    for (;;) {
      const named: KeyOrigin[] = []
      const texts = new Map(policyText === undefined ? [] : [[this.#path, policyText]])
      const outcome = this.#compile(texts, (origin): KeyList | BadValue | undefined => {
        named.push(origin)
        return this.#lists.latest(origin)
      })
      this.#lists.keepOnly([...named, ...this.#inUse])
      const added = named.filter((origin): boolean => !this.#lists.has(origin))
      if (added.length === 0 || this.#closed) {
        if (outcome instanceof PolicyError) throw outcome
        return outcome
      }
      for (const origin of added) if (origin.kind === 'file') this.#context.onKeyFile(resolve(origin.path))
      await Promise.all(added.map((origin): Promise<void> => this.#lists.add(origin)))
    }
  }

  /** This policy is now the running one, so the lists that only others name are let go. */
  use({ policy }: Loaded): void {
    this.#inUse = policy.callers.flatMap((source): KeyOrigin | [] => (source.kind === 'apiKey' && source.origin) || [])
    this.#lists.keepOnly(this.#inUse)
  }

  /** The running policy with each changed key list that is sound, so that a fault elsewhere keeps no revoked key working. */
  withLatestKeys(running: Loaded): Loaded {
    const soundest = (origin: KeyOrigin): KeyList | undefined => {
      const latest = this.#lists.latest(origin)
      return latest instanceof BadValue || !latest?.isUsable ? running.lists.get(idOf(origin)) : latest
    }
    if (this.#inUse.every((origin): boolean => soundest(origin) === running.lists.get(idOf(origin)))) return running
    const outcome = this.#compile(new Map(running.texts), soundest)
    if (outcome instanceof PolicyError) throw outcome
    return outcome
  }

  hasStaleKeyList(): boolean {
    return this.#inUse.some((origin): boolean => this.#lists.isStale(origin))
  }

  close(): void {
    this.#closed = true
    this.#lists.close()
  }

  /** Reads from disk the files that `texts` lacks. */
  #compile(texts: Map<string, string>, find: KeyLists['latest']): Loaded | PolicyError {
    const lists = new Map<string, KeyList | undefined>()
    const readText = (name: string): string => {
      const text = texts.get(name) ?? readTextFile(name)
      texts.set(name, text)
      return text
    }
    const findKeys = (origin: KeyOrigin): KeyList | undefined => {
      const list = find(origin)
      if (list instanceof BadValue) throw list
      lists.set(idOf(origin), list)
      return list
    }
    try {
      return { policy: loadPolicy(this.#path, this.#env, { readText, findKeys }), texts, lists }
    } catch (error) {
      if (error instanceof PolicyError) return error
      throw error
    }
  }
}
