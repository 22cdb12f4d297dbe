import { unzipSync } from 'node:zlib'
import { type Headers, headerValue } from '../../identity/headers.ts'
import { type Fields, Unreadable, type Wanted, wantedAt } from './fields.ts'
import { addParameter, readForm } from './form.ts'
import { QUERY } from './graphql.ts'
import { type Batch, readJson } from './json.ts'
import { type Part, splitMultipart } from './multipart.ts'

/** A small body must not buy much work. Real JSON shrinks to about a tenth. */
const MAX_INFLATION = 32
const ALWAYS_INFLATED_BYTES = 64 * 1024

/** Some frameworks look for a type anywhere in the header, so one that mentions two is neither. */
const JSON_TYPE = /^application\/(?:[\w.-]+\+)?json\s*(?:$|;(?!.*(?:urlencoded|multipart|graphql)))/i
const GRAPHQL_TYPE = /^application\/graphql\s*(?:$|;\s*charset=[\w"-]+$)/i
const FORM_TYPE = /^application\/x-www-form-urlencoded\s*(?:$|;)/i
const MULTIPART_TYPE = /^multipart\//i
const OTHER_CHARSET = /charset\s*=(?!\s*"?(?:utf-?8|us-ascii|iso-8859-1)"?\s*(?:$|;))/i
/** No dialect of JSON or XML begins like this, in any encoding. */
const FORM_START = /^[\p{L}\w%&+.$-]/u
/** Where GraphQL's multipart requests have their JSON. */
const OPERATIONS = wantedAt('operations', ['operations'], true)

const utf8 = new TextDecoder()

/** A request's body, and the ways in which a service may read it. */
export class Body {
  readonly #bytes: Buffer
  readonly #isWhole: boolean
  readonly #type: string
  readonly #coding: string
  /** Whether `Connection` names the headers that describe it, so that the service will not get them. */
  readonly #losesHeaders: boolean
  readonly #maxBytes: number
  #text: string | undefined
  #parts: readonly Part[] | undefined

  /** `bytes` is undefined for a body that was too large to be kept. */
  constructor(bytes: Buffer | undefined, headers: Headers, maxBytes: number) {
    this.#isWhole = bytes !== undefined && bytes.length <= maxBytes
    this.#bytes = (this.#isWhole && bytes) || Buffer.alloc(0)
    this.#type = headerValue(headers, 'content-type') ?? ''
    this.#coding = headerValue(headers, 'content-encoding')?.toLowerCase() || 'identity'
    this.#losesHeaders = /content-/i.test(headerValue(headers, 'connection') ?? '')
    this.#maxBytes = maxBytes
  }

  /** As far as it could be decoded. */
  get text(): string {
    this.#text ??= utf8.decode(this.#bytes)
    return this.#text
  }

  /** Call it before `read`. The multipart parser answers in a later turn. */
  async split(): Promise<void> {
    if (MULTIPART_TYPE.test(this.#type)) this.#parts = await splitMultipart(this.#type, this.#bytes)
  }

  /** Adds to `shared` what all of its calls have. Throws `Unreadable`. */
  read(wanted: readonly Wanted[], shared: Fields): Batch {
    const type = this.#type
    if (!this.#isWhole) throw new Unreadable('it is larger than server.bodyReadSize')
    if (this.#losesHeaders) throw new Unreadable('its Connection header takes away its type')
    if (this.#coding !== 'identity') this.#inflate()
    if (OTHER_CHARSET.test(type)) throw new Unreadable('its charset is not UTF-8')
    if (JSON_TYPE.test(type)) return readJson(this.text, wanted, shared, true)
    if (MULTIPART_TYPE.test(type)) return this.#readMultipart(wanted, shared)
    if (GRAPHQL_TYPE.test(type)) {
      if (wanted.includes(QUERY)) shared.add(QUERY, this.text, true)
      // A service that ignores the type may find JSON, which is no GraphQL.
      else if (/^\s*(?:\[|\{\s*["'/])/.test(this.text)) throw new Unreadable('it is not of its Content-Type')
      return { items: [shared], unread: 0 }
    }
    // Many services take a body for a form if it has no type, and for JSON whatever its type.
    const mayBeForm = type === '' || /urlencoded/i.test(type)
    const isForm = mayBeForm && FORM_START.test(this.text)
    if (mayBeForm) readForm(this.text, wanted, shared, isForm && FORM_TYPE.test(type))
    if (isForm) return { items: [shared], unread: 0 }
    if (!/^\s*[[{]/.test(this.text)) throw new Unreadable('it is not JSON, URL-encoded or multipart')
    return readJson(this.text, wanted, shared, false)
  }

  #readMultipart(wanted: readonly Wanted[], shared: Fields): Batch {
    if (!this.#parts) throw new Unreadable('it is not a plain multipart form')
    for (const { name, value } of this.#parts) addParameter(name, () => value, [...wanted, OPERATIONS], shared, true)
    const { values, isNamed } = shared.get(OPERATIONS.key)
    if (!values.some((value): boolean => /^\s*[[{]/.test(value?.text ?? '{'))) return { items: [shared], unread: 0 }
    if (values.length > 1 || !values[0]) throw new Unreadable('it has several operations fields')
    return readJson(values[0].text, wanted, shared, isNamed)
  }

  /** Not a form, whose compressed bytes may hold other fields for a service that reads them as they are. */
  #inflate(): void {
    const isJson = JSON_TYPE.test(this.#type) || GRAPHQL_TYPE.test(this.#type)
    if (!isJson || !/^(?:(?:x-)?gzip|deflate)$/.test(this.#coding))
      throw new Unreadable('its Content-Encoding is not read')
    const maxOutputLength = Math.min(
      this.#maxBytes,
      Math.max(ALWAYS_INFLATED_BYTES, MAX_INFLATION * this.#bytes.length),
    )
    try {
      this.#text = utf8.decode(unzipSync(this.#bytes, { maxOutputLength }))
    } catch {
      throw new Unreadable('it is damaged, or grows too large when it is decompressed')
    }
  }
}
