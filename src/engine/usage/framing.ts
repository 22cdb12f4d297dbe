// A response's text is cut into JSON values as it passes, so that a body of any length needs little memory.

/** The most that is held of one event, item or member, after decompression. A longer one is skipped. */
export const MAX_METERED_LENGTH = 4 * 1024 * 1024

export interface Framing {
  write(text: string): void
  end(): void
}

/** `index` is set for an item of an array. */
export type ValueListener = (json: string, index?: number) => void

/** Undefined once it has outgrown the cap. */
function append(held: string | undefined, text: string): string | undefined {
  return held !== undefined && held.length + text.length <= MAX_METERED_LENGTH ? held + text : undefined
}

/** Gives the data of each server-sent event. */
export class EventFraming implements Framing {
  readonly #listener: ValueListener
  #line: string | undefined = ''
  #data: string | undefined = ''

  constructor(listener: ValueListener) {
    this.#listener = listener
  }

  write(text: string): void {
    const pieces = text.split('\n')
    const unfinished = pieces.pop() ?? ''
    for (const piece of pieces) {
      const line = append(this.#line, piece)
      this.#line = ''
      if (line === '' || line === '\r') {
        if (this.#data) this.#listener(this.#data)
        this.#data = ''
      } else if (line?.startsWith('data:')) {
        this.#data = append(this.#data, line.slice('data:'.length))
      }
    }
    this.#line = append(this.#line, unfinished)
  }

  end(): void {
    this.write('\n\n')
  }
}

/**
 * Gives each item of a top-level array, as Gemini streams them, and each top-level object, as in JSON lines.
 * An object comes without the members that do not fit, so a client cannot bury `usage` under a long answer.
 */
export class JsonFraming implements Framing {
  readonly #listener: ValueListener
  #depth = 0
  #inString = false
  #isEscaped = false
  /** The next item's index, or undefined in an object. */
  #index: number | undefined
  /** The item or member that is arriving. */
  #part: string | undefined = ''
  #members = ''

  constructor(listener: ValueListener) {
    this.#listener = listener
  }

  write(text: string): void {
    let start = 0
    for (let at = 0; at < text.length; at++) {
      const character = text[at]
      if (this.#inString) {
        this.#inString = this.#isEscaped || character !== '"'
        this.#isEscaped = !this.#isEscaped && character === '\\'
      } else if (character === '{' || character === '[') {
        if (this.#depth++ > 0) continue
        this.#index = character === '[' ? 0 : undefined
        start = at + 1
      } else if (this.#depth > 0) {
        const closes = character === '}' || character === ']'
        this.#inString = character === '"'
        if (this.#depth === 1 && (closes || character === ',')) {
          this.#endPart(text.slice(start, at))
          start = at + 1
        }
        if (closes && --this.#depth === 0) this.#endObject()
      }
    }
    if (this.#depth > 0) this.#part = append(this.#part, text.slice(start))
  }

  /** Of a body that broke off, whatever arrived whole still counts. */
  end(): void {
    if (this.#index !== undefined) this.#endPart('')
    this.#endObject()
  }

  #endPart(last: string): void {
    const part = append(this.#part, last)
    this.#part = ''
    if (this.#index !== undefined) this.#listener(part ?? '', this.#index++)
    else if (part) this.#members = append(this.#members, `,${part}`) ?? this.#members
  }

  #endObject(): void {
    if (this.#members) this.#listener(`{${this.#members.slice(1)}}`)
    this.#members = ''
  }
}
