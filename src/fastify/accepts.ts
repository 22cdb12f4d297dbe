/** Accepting takes about a tenth of a millisecond, so a flood of connections delays other work by a few. */
const MAX_IN_A_ROW = 64

/**
 * Node accepts one connection for each turn of its loop. While turns are long, the other connections wait in the
 * kernel, where their requests' class cannot be seen. So work that would lengthen a turn waits until none is left.
 */
export class Accepts {
  #count = 0
  #turnStartCount = 0

  readonly note = (): void => {
    this.#count++
  }

  /** Runs `work` at the end of the first turn that accepts no connection. */
  readonly defer = (work: () => void): void => {
    setImmediate(this.#endTurn, work, this.#turnStartCount, 0)
  }

  readonly #endTurn = (work: () => void, count: number, turns: number): void => {
    this.#turnStartCount = this.#count
    if (this.#count > count && turns < MAX_IN_A_ROW) setImmediate(this.#endTurn, work, this.#count, turns + 1)
    else work()
  }
}
