import { randomUUID } from 'node:crypto'

const USABLE = /^[\x21-\x7e]{1,128}$/
const ENDINGS = Array.from({ length: 256 }, (_, byte): string => byte.toString(16).padStart(2, '0'))

let stem = ''
let next = 0

/** The client's id if it is usable, or else a new UUID. */
export function requestId(offered: string | string[] | undefined): string {
  if (typeof offered === 'string' && USABLE.test(offered)) return offered
  // Ids are no secrets, so 256 share their random part. One `randomUUID` each was a twentieth of a refusal's cost.
  if (next === 0) stem = randomUUID().slice(0, -2)
  const id = stem + ENDINGS[next]
  next = (next + 1) % ENDINGS.length
  return id
}
