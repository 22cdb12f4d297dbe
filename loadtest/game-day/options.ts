import { InvalidArgumentError } from 'commander'
import { PRIORITIES, type Priority } from '../../src/policy/priority.ts'

const METHODS = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS']
/** The client frames its own requests and connections. */
const RESERVED_HEADERS = ['connection', 'content-length', 'expect', 'keep-alive', 'transfer-encoding', 'upgrade']

export interface Route {
  readonly priority: Priority
  readonly method: string
  readonly path: string
}

export function parseUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined
  if (!url || !/^https?:$/.test(url.protocol)) {
    throw new InvalidArgumentError("Give your gateway's URL, starting with http:// or https://.")
  }
  if (url.username || url.password) throw new InvalidArgumentError('Give credentials with --header, not in the URL.')
  return url
}

/** Reads `CLASS=[METHOD ]/path`. */
export function addRoute(text: string, routes: readonly Route[] = []): Route[] {
  const [, name, verb = 'GET', path] = /^\s*(\w+)\s*=\s*(?:([a-z]+)\s+)?(\/[!-~]*)\s*$/i.exec(text) ?? []
  if (name === undefined || path === undefined) {
    throw new InvalidArgumentError("Write CLASS=/path or CLASS='METHOD /path', percent-encoded, as in bulk=/reports.")
  }
  const priority = PRIORITIES.find((each): boolean => each === name.toLowerCase())
  if (!priority) throw new InvalidArgumentError(`"${name}" is not one of ${PRIORITIES.join(', ')}.`)
  const method = verb.toUpperCase()
  if (!METHODS.includes(method)) throw new InvalidArgumentError(`"${verb}" is not one of ${METHODS.join(', ')}.`)
  return [...routes, { priority, method, path }]
}

export function addHeader(text: string, headers: Readonly<Record<string, string>> = {}): Record<string, string> {
  const [, written, value] = /^\s*([\w!#$%&'*+.^`|~-]+):([\t -~]*)$/.exec(text) ?? []
  if (written === undefined || value === undefined) throw new InvalidArgumentError("Write 'name: value', in ASCII.")
  const name = written.toLowerCase()
  if (RESERVED_HEADERS.includes(name)) throw new InvalidArgumentError(`The client sets ${name} itself.`)
  if (Object.hasOwn(headers, name)) throw new InvalidArgumentError(`${name} is given twice.`)
  return { ...headers, [name]: value.trim() }
}
