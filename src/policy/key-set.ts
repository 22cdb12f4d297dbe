import { createPublicKey, type JsonWebKey } from 'node:crypto'
import type { JSONWebKeySet, JWK } from 'jose'
import { BadValue } from './errors.ts'

/** The public keys of a JWKS document. Throws `BadValue` if it has none that can be used. */
export function parseKeySet(text: string): JSONWebKeySet {
  let keys: JWK[]
  try {
    keys = JSON.parse(text).keys.filter(isPublicKey)
  } catch {
    throw new BadValue('expected a JSON Web Key Set, as in {"keys": [...]}')
  }
  if (keys.length === 0) throw new BadValue('expected at least one public key in its "keys"')
  return { keys }
}

function isPublicKey(key: JsonWebKey): boolean {
  try {
    createPublicKey({ key, format: 'jwk' })
    return key.d === undefined
  } catch {
    return false
  }
}
