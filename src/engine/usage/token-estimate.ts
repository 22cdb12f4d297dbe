const [LOWER, UPPER, DIGIT, SPACE, MARK, ALPHABETIC, WIDE] = [0, 1, 2, 3, 4, 5, 6]

/**
 * For each kind of character: what the first of a run costs, how many of the run that pays for, and what each further
 * one costs. They are fitted to OpenAI's o200k_base, in which a common word with the space before it is one token.
 */
const PRICES = [
  { first: 1, covers: 7, further: 0.2 },
  { first: 1, covers: 3, further: 0.2 },
  { first: 1.3, covers: 3, further: 0.34 },
  { first: 0, covers: 1, further: 0.1 },
  { first: 0.9, covers: 2, further: 0.15 },
  { first: 0.8, covers: 1, further: 0.25 },
  { first: 0.8, covers: 1, further: 0.75 },
] as const

/** From here on, Unicode has typographic marks, emoji and the scripts of East Asia. */
const FIRST_WIDE = 0x2000

const ASCII_KINDS = Uint8Array.from({ length: 128 }, (_, code): number => {
  const kind = [/[a-z]/, /[A-Z]/, /\d/, / /].findIndex((pattern) => pattern.test(String.fromCharCode(code)))
  return [LOWER, UPPER, DIGIT, SPACE][kind] ?? MARK
})

/** Guesses how many tokens a text has, with no vocabulary. It keeps none of the text, which may come in any pieces. */
export class TokenEstimate {
  tokens = 0
  #kind = SPACE
  #runLength = 0

  add(text: string): void {
    for (let at = 0; at < text.length; at++) this.addCode(text.charCodeAt(at))
  }

  /** Takes one UTF-16 code unit. */
  addCode(code: number): void {
    const kind = code < 128 ? (ASCII_KINDS[code] as number) : code < FIRST_WIDE ? ALPHABETIC : WIDE
    const price = PRICES[kind] as (typeof PRICES)[number]
    if (kind === this.#kind || (kind === LOWER && this.#kind === UPPER)) {
      if (++this.#runLength > price.covers) this.tokens += price.further
    } else {
      this.#runLength = 1
      this.tokens += price.first
    }
    this.#kind = kind
  }

  /** The next character starts another word. */
  endWord(): void {
    this.#kind = SPACE
    this.#runLength = 0
  }
}
