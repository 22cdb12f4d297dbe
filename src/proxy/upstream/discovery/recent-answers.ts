/** How long a rotating name keeps an address that its answers no longer hold. */
const KEPT_MS = 30_000
/** A name rotates while this many of its last few answers have brought an address back. A rollback does that once. */
const RETURNS = 3
const LAST_FEW = 5

/** Says which addresses a name has. That is its latest answer, unless each answer holds only some of them. */
export class RecentAnswers {
  readonly #seenMs = new Map<string, number>()
  readonly #broughtBack: boolean[] = []
  #latest: ReadonlySet<string> = new Set()

  /** Returns the name's addresses, sorted. */
  add(answer: readonly string[], nowMs: number): string[] {
    for (const [address, seenMs] of this.#seenMs) if (nowMs - seenMs > KEPT_MS) this.#seenMs.delete(address)
    const isBack = (address: string): boolean => this.#seenMs.has(address) && !this.#latest.has(address)
    if (this.#broughtBack.push(answer.some(isBack)) > LAST_FEW) this.#broughtBack.shift()
    this.#latest = new Set(answer)
    for (const address of answer) this.#seenMs.set(address, nowMs)
    const rotates = this.#broughtBack.filter(Boolean).length >= RETURNS
    return [...(rotates ? this.#seenMs : this.#latest).keys()].sort()
  }
}
