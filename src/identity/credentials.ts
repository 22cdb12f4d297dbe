import { parseCookie } from 'cookie'
import type { JwtSource } from '../policy/model.ts'
import { type Headers, headerValue } from './headers.ts'

const BEARER = /^bearer +/i
const BASIC = /^basic +/i
/** Python's frameworks put quotes around a cookie that holds a space, as `Bearer TOKEN` does. */
const COOKIE_WRAPPING = /^"?(?:bearer +)?|"$/gi
export const COMPACT_JWS = /^[\w-]+\.[\w-]+\.[\w-]+$/

/** The key or token in a header, with or without `Bearer ` before it. */
export function credentialIn(headers: Headers, name: string): string | undefined {
  const value = headerValue(headers, name)
  if (value === undefined || name !== 'authorization') return value
  return value.startsWith('Bearer ') ? value.slice(7).trimStart() : value.replace(BEARER, '')
}

/** One character for each byte, as in a header. */
export function basicCredentials(authorization: string): { user: string; password: string } | undefined {
  if (!BASIC.test(authorization)) return undefined
  const pair = Buffer.from(authorization.replace(BASIC, ''), 'base64').toString('latin1')
  const [user = ''] = pair.split(':', 1)
  return { user, password: pair.slice(user.length + 1) }
}

/** The token in the source's header, or else in its cookie. */
export function tokenIn(headers: Headers, { header, cookie }: JwtSource): string | undefined {
  const credential = header && credentialIn(headers, header)
  const basic = credential && header === 'authorization' && basicCredentials(credential)
  const token = basic ? [basic.password, basic.user].find((part): boolean => COMPACT_JWS.test(part)) : credential
  if (token || cookie === undefined || headers.cookie === undefined) return token
  const cookies = typeof headers.cookie === 'string' ? headers.cookie : headers.cookie.join('; ')
  return parseCookie(cookies)[cookie]?.replace(COOKIE_WRAPPING, '')
}
