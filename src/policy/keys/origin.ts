import { readFileSync, statSync } from 'node:fs'
import { BadValue } from '../errors.ts'
import type { KeyOrigin } from '../model.ts'
import type { Environment } from '../text/environment.ts'
import { unreadable } from '../text/read-file.ts'
import { type KeyList, MAX_LIST_BYTES, parseKeyList, TOO_LARGE } from './key-list.ts'

/** The list at an origin, or undefined if it has yet to come. Throws `BadValue` if it cannot be read. */
export type FindKeys = (origin: KeyOrigin) => KeyList | undefined

/** Equal for origins that give the same list. It may hold a secret. */
export function idOf(origin: KeyOrigin): string {
  return origin.kind === 'file' ? origin.path : JSON.stringify([origin.url, origin.headers])
}

/** For messages. A URL's path or query may be a secret. */
export function nameOf(origin: KeyOrigin): string {
  return origin.kind === 'file' ? origin.path : `${new URL(origin.url).origin}/…`
}

/** Reads files in this thread, and fetches nothing. */
export function keysInFiles(env: Environment): FindKeys {
  return (origin): KeyList | undefined =>
    origin.kind === 'file' ? parseKeyList(readBytes(origin.path), env) : undefined
}

function readBytes(path: string): Buffer {
  try {
    if (statSync(path).size > MAX_LIST_BYTES) throw new BadValue(TOO_LARGE)
    return readFileSync(path)
  } catch (error) {
    throw unreadable(error)
  }
}
