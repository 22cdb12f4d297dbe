import { TokenEstimate } from './token-estimate.ts'

/** A model sees an image as about this many tokens, however many bytes of base64 it takes. */
const ATTACHMENT_TOKENS = 1000
/** Keys whose values may be base64: images, files, sound, and a model's sealed reasoning. */
const ATTACHMENT_KEY = /^(url|image_url|data|file_data|encrypted_content|signature|thought_?[sS]ignature)$/
const LONGEST_KEY = 20

const QUOTE = '"'.charCodeAt(0)
const BACKSLASH = '\\'.charCodeAt(0)
const COMMA = ','.charCodeAt(0)
const BLANK = ' '.charCodeAt(0)
const LETTER_U = 'u'.charCodeAt(0)
const ZERO = '0'.charCodeAt(0)
const NINE = '9'.charCodeAt(0)
const NEWLINE = '\n'.charCodeAt(0)

/**
 * Estimates the tokens of a JSON request from its strings, as its text passes. Keys count too: they stand in for the
 * tokens that frame each message, and in a tool's schema the model reads them.
 */
export class PromptText {
  readonly #estimate = new TokenEstimate()
  #inString = false
  /** What has followed a backslash so far. */
  #escape: string | undefined
  /** The start of this string, and of the one before it. */
  #start = ''
  #key = ''
  #hasBlank = false
  #tokensBefore = 0
  #inNumber = false

  get tokens(): number {
    return this.#estimate.tokens
  }

  write(text: string): void {
    for (let at = 0; at < text.length; at++) {
      const code = text.charCodeAt(at)
      if (!this.#inString) this.#readStructure(code)
      else if (this.#escape !== undefined) this.#readEscape(code)
      else if (code === BACKSLASH) this.#escape = ''
      else if (code === QUOTE) this.#endString()
      else this.#readCharacter(code)
    }
  }

  /** A prompt may be a list of token numbers. */
  #readStructure(code: number): void {
    if (code === QUOTE) {
      this.#inString = true
      this.#tokensBefore = this.#estimate.tokens
    } else if (code === COMMA) {
      if (this.#inNumber) this.#estimate.tokens++
      this.#inNumber = false
      this.#key = ''
    } else if (code >= ZERO && code <= NINE) {
      this.#inNumber = true
    }
  }

  #readEscape(code: number): void {
    if (this.#escape === '' && code !== LETTER_U) {
      // Each of the short escapes is a mark or a control character, and those all cost the same.
      this.#readCharacter(NEWLINE)
      this.#escape = undefined
      return
    }
    const sequence = this.#escape + String.fromCharCode(code)
    this.#escape = sequence.length < 'u0000'.length ? sequence : undefined
    if (this.#escape === undefined) this.#readCharacter(Number.parseInt(sequence.slice(1), 16))
  }

  #readCharacter(code: number): void {
    this.#estimate.addCode(code)
    if (code === BLANK) this.#hasBlank = true
    if (this.#start.length < LONGEST_KEY) this.#start += String.fromCharCode(code)
  }

  #endString(): void {
    const estimate = this.#estimate
    const most = this.#tokensBefore + ATTACHMENT_TOKENS
    if (estimate.tokens > most && !this.#hasBlank && ATTACHMENT_KEY.test(this.#key)) estimate.tokens = most
    estimate.endWord()
    this.#key = this.#start
    this.#start = ''
    this.#inString = false
    this.#hasBlank = false
  }
}
