import { brotliDecompressSync, constants, unzipSync, type ZlibOptions } from 'node:zlib'
import { type Headers, headerValue } from '../../identity/headers.ts'
import { type Fields, Unreadable, type Wanted, wantedAt } from './fields.ts'
import { addParameter, readForm } from './form.ts'
import { QUERY } from './graphql.ts'
import { type Batch, readJson } from './json.ts'
import { type Part, splitMultipart } from './multipart.ts'

/** A small body must not buy much work. Real JSON shrinks to about a tenth. */
const MAX_INFLATION = 32
const ALWAYS_INFLATED_BYTES = 64 * 1024
/** Enough of a body to tell a batch from one call. */
export const START_BYTES = 512
/** Deflate can grow a little over a thousandfold. */
const START_ONLY: ZlibOptions = { finishFlush: constants.Z_SYNC_FLUSH, maxOutputLength: 1100 * START_BYTES }
const ZLIB_CODING = /^(?:(?:x-)?gzip|deflate)$/

/** Some frameworks look for a type anywhere in the header, so one that mentions two is neither. */
const JSON_TYPE = /^application\/(?:[\w.-]+\+)?json\s*(?:$|;(?!.*(?:urlencoded|multipart|graphql)))/i
const GRAPHQL_TYPE = /^application\/graphql\s*(?:$|;\s*charset=[\w"-]+$)/i
const FORM_TYPE = /^application\/x-www-form-urlencoded\s*(?:$|;)/i
const MULTIPART_TYPE = /^multipart\//i
const OTHER_CHARSET = /charset\s*=(?!\s*"?(?:utf-?8|us-ascii|iso-8859-1)"?\s*(?:$|;))/i
const ENCODED_PART = /encoding\s{0,64}:\s{0,64}(?!\s|binary|[78]bit)|charset=(?!"?utf-8)/i
/** No dialect of JSON or XML begins like this, in any encoding. */
const FORM_START = /^[\p{L}\w%&+.$-]/u
/** An array, a comment that may stand before one, or nothing so far, in any form of Unicode. */
const BATCH_START = /^[\s\0\ufffd]*(?:[[/#]|$)/
/** An object, XML, multipart or a form. Text in an unknown coding or charset could be anything else. */
const SINGLE_START = /^\s*(?:\{\s*"|<|--|[\w%.-]+=)/
/** Where GraphQL's multipart requests have their JSON. */
const OPERATIONS = wantedAt('operations', ['operations'], true)

const utf8 = new TextDecoder()

/** A request's body, and the ways in which a service may read it. */
export class Body {
  readonly #bytes: Buffer
  #isWhole: boolean
  readonly #type: string
  /** The `Content-Encoding` that `text` is still in, if any. */
  #coding: string | undefined
  /** Whether `Connection` names the headers that describe it, so that the service will not get them. */
  readonly #losesHeaders: boolean
  readonly #maxBytes: number
  #text: string | undefined
  #parts: readonly Part[] | undefined

  /** Unless `isWhole`, `bytes` is only its start. */
  constructor(bytes: Buffer, isWhole: boolean, headers: Headers, maxBytes: number) {
    const coding = headerValue(headers, 'content-encoding')?.toLowerCase()
    this.#isWhole = isWhole && bytes.length <= maxBytes
    this.#bytes = this.#isWhole ? bytes : bytes.subarray(0, START_BYTES)
    this.#type = headerValue(headers, 'content-type') ?? ''
    this.#coding = !coding || coding === 'identity' ? undefined : coding
    this.#losesHeaders = /content-/i.test(headerValue(headers, 'connection') ?? '')
    this.#maxBytes = maxBytes
  }

  /** As far as it could be decoded. */
  get text(): string {
    this.#text ??= utf8.decode(this.#bytes)
    return this.#text
  }

  /** Whether `text` shows all that a service may find in it. Ask after `read`. */
  get isLegible(): boolean {
    if (MULTIPART_TYPE.test(this.#type) && !this.#parts && ENCODED_PART.test(this.text)) return false
    return this.#isWhole && !this.#isEncoded && !this.text.slice(0, START_BYTES).includes('\0')
  }

  /** Ask after `read`. */
  get mayBeBatch(): boolean {
    return this.#isEncoded ? !SINGLE_START.test(this.text) : BATCH_START.test(this.text)
  }

  get #isEncoded(): boolean {
    return this.#coding !== undefined || OTHER_CHARSET.test(this.#type)
  }

  /** Call it before `read`. The multipart parser answers in a later turn. */
  async split(): Promise<void> {
    if (MULTIPART_TYPE.test(this.#type)) this.#parts = await splitMultipart(this.#type, this.#bytes)
  }

  /** Adds to `shared` what all of its calls have. Throws `Unreadable`. */
  read(wanted: readonly Wanted[], shared: Fields): Batch {
    const type = this.#type
    const [fits, isCompressed] = [this.#isWhole, this.#coding !== undefined]
    if (isCompressed) this.#decompress()
    if (!fits) throw new Unreadable('it is larger than server.bodyReadSize')
    if (this.#coding) throw new Unreadable('it is not valid gzip, deflate or br')
    if (!this.#isWhole) throw new Unreadable('it is damaged, or grows too large when it is decompressed')
    if (this.#losesHeaders) throw new Unreadable('its Connection header takes away its type')
    if (isCompressed && !JSON_TYPE.test(type) && !GRAPHQL_TYPE.test(type)) {
      // A service that reads the compressed bytes as they are may find other fields in them.
      this.#isWhole = false
      throw new Unreadable('it is a compressed form')
    }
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

  /** All of it if it can, or else its start. */
  #decompress(): void {
    const isZlib = ZLIB_CODING.test(this.#coding ?? '')
    if (!isZlib && this.#coding !== 'br') return
    const grownBytes = Math.max(ALWAYS_INFLATED_BYTES, MAX_INFLATION * this.#bytes.length)
    const bound = { maxOutputLength: Math.min(this.#maxBytes, grownBytes) }
    const whole = this.#isWhole && attempt(() => (isZlib ? unzipSync : brotliDecompressSync)(this.#bytes, bound))
    const bytes = whole || (isZlib && attempt(() => unzipSync(this.#bytes.subarray(0, START_BYTES), START_ONLY)))
    if (!bytes) return
    this.#text = utf8.decode(bytes)
    this.#coding = undefined
    this.#isWhole = bytes === whole
  }
}

function attempt(decompress: () => Buffer): Buffer | undefined {
  try {
    return decompress()
  } catch {
    return undefined
  }
}
