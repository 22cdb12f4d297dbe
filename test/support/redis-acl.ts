import { readFileSync } from 'node:fs'

const page = readFileSync(new URL('../../docs/redis.md', import.meta.url), 'utf8')

/** The ACL rules that the docs give, on one line. The user is `spillway`, and its password `PASSWORD`. */
export const documentedUser = /ACL SETUSER (spillway[^`]*)/.exec(page)[1].replace(/\s+/g, ' ')
