import type { IncomingMessage } from 'node:http'
import { ABSOLUTE_FORM } from '../../policy/matching/target.ts'

/** A request's path and query. A host in the target replaces Host (RFC 9112), so that every reader sees the same one. */
export function takeTarget({ url: target = '', headers, httpVersionMajor }: IncomingMessage): string {
  if (httpVersionMajor === 2) headers.host = (headers[':authority'] as string | undefined) ?? headers.host
  const absolute = target.startsWith('/') ? null : ABSOLUTE_FORM.exec(target)
  if (!absolute) return target
  headers.host = absolute[1]
  const rest = target.slice(absolute[0].length)
  return rest.startsWith('/') ? rest : `/${rest}`
}
