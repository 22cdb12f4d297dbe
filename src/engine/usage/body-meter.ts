import type { AnswerTokens } from './answer-tokens.ts'
import { BodyText } from './content-coding.ts'
import { asCost, valueAt } from './figures.ts'
import { EventFraming, type Framing, JsonFraming } from './framing.ts'

type Path = readonly string[]

/** Finds costs in a copy of a response's body. Where a path comes several times, the last figure stands. */
export class BodyMeter {
  readonly costs = new Map<Path, number>()
  readonly #paths: readonly Path[]
  readonly #tokens: AnswerTokens | undefined
  readonly #text: BodyText
  #framing: Framing | undefined

  constructor(paths: readonly Path[], coding: unknown, tokens?: AnswerTokens) {
    this.#paths = paths
    this.#tokens = tokens
    this.#text = new BodyText(coding, (text) => this.#read(text))
  }

  write(chunk: Uint8Array): void {
    this.#text.write(chunk)
  }

  /** `costs` is final when `done` is called. */
  end(done: () => void): void {
    this.#text.end((): void => {
      this.#framing?.end()
      // Figures already seen may be far from the last.
      if (this.#text.gaveUp) this.costs.clear()
      done()
    })
  }

  #read(text: string): void {
    if (this.#framing) {
      this.#framing.write(text)
      return
    }
    // Content-Type is no guide: Node does not show the headers that a handler gives to `writeHead`.
    const start = text.trimStart()
    if (start === '') return
    const Kind = /^[[{]/.test(start) ? JsonFraming : EventFraming
    this.#framing = new Kind((json, index) => this.#parse(json, index))
    this.#framing.write(start)
  }

  #parse(json: string, index: number | undefined): void {
    // Most events carry no figure, and looking for its name is far cheaper than parsing.
    const mayHold = (path: Path): boolean => path.every((key) => json.includes(key) || /^\d+$/.test(key))
    if (!this.#tokens && !this.#paths.some(mayHold)) return
    const value = parseJson(json)
    this.#tokens?.read(value)
    for (const path of this.#paths) {
      const cost = asCost(valueAt(index === undefined ? value : { [index]: value }, path))
      if (cost !== undefined) this.costs.set(path, cost)
    }
  }
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text)
  } catch {
    return undefined
  }
}
