import type { IncomingHttpHeaders } from 'node:http'
import { Readable } from 'node:stream'
import type { Classified } from '../request.ts'
import { countsTokens } from '../settlement.ts'
import { BodyText } from './content-coding.ts'
import { PromptText } from './prompt-text.ts'

/** For a prompt whose text cannot be read. */
const BYTES_PER_TOKEN = 4

/** The size of a request's prompt, for when the answer does not report it. */
export interface Prompt {
  /** Calls `done` with the estimated tokens of what has arrived. */
  measure(done: (tokens: number) => void): void
}

/** Reads a copy of a body as it flows, so call it in the turn in which its real reader starts. */
export function passingPrompt({ charges }: Classified, body: Readable, coding: unknown): Prompt | undefined {
  return countsTokens(charges) ? new PassingPrompt(body, coding) : undefined
}

/** `body` is what one of Fastify's parsers has made of it. */
export function parsedPrompt({ charges }: Classified, body: unknown, headers: IncomingHttpHeaders): Prompt | undefined {
  if (!body || !countsTokens(charges) || /^multipart\//i.test(headers['content-type'] ?? '')) return undefined
  const json = jsonOf(body)
  const text = new PromptText()
  text.write(json)
  const tokens = text.tokens || Number(headers['content-length'] ?? 0) / BYTES_PER_TOKEN
  return { measure: (done): void => done(tokens) }
}

/** Empty for a stream, which is the handler's to read, and for a value that JSON cannot hold. */
function jsonOf(body: unknown): string {
  if (typeof body === 'string' || Buffer.isBuffer(body)) return body.toString()
  try {
    return body instanceof Readable ? '' : JSON.stringify(body)
  } catch {
    return ''
  }
}

class PassingPrompt implements Prompt {
  readonly #prompt = new PromptText()
  readonly #text: BodyText
  #bytes = 0
  /** The body's first character tells a multipart upload from JSON, whatever Content-Type the client claims. */
  #kind: 'json' | 'upload' | 'unreadable' | undefined

  constructor(body: Readable, coding: unknown) {
    this.#text = new BodyText(coding, (text) => this.#read(text))
    body.on('data', (chunk: Buffer): void => {
      this.#bytes += chunk.length
      this.#text.write(chunk)
    })
  }

  measure(done: (tokens: number) => void): void {
    this.#text.end((): void => {
      const isRead = this.#kind === 'upload' || (this.#kind === 'json' && !this.#text.gaveUp)
      done(Math.max(this.#prompt.tokens, isRead ? 0 : this.#bytes / BYTES_PER_TOKEN))
    })
  }

  #read(text: string): void {
    if (!this.#kind) {
      const first = text.trimStart()[0]
      if (first) this.#kind = first === '-' ? 'upload' : '{['.includes(first) ? 'json' : 'unreadable'
    }
    if (this.#kind === 'json') this.#prompt.write(text)
  }
}
