import type { IncomingHttpHeaders } from 'node:http'

/** Options of the connection itself, and the headers that frame or address a request. */
const STANDARD = /^(?:close|keep-alive|upgrade|te|connection|host|expect|content-length|transfer-encoding|)$/

/**
 * Takes the names of other headers out of `Connection`, and returns them. The proxy drops the headers that are named
 * there after every hook has run, so a client could otherwise remove one that a hook has set.
 */
export function takeConnectionNames(headers: IncomingHttpHeaders): string[] {
  const names = headers.connection?.split(',').map((name): string => name.trim().toLowerCase()) ?? []
  const taken = names.filter((name): boolean => !STANDARD.test(name))
  if (taken.length > 0) headers.connection = names.filter((name): boolean => STANDARD.test(name)).join(', ')
  return taken
}
