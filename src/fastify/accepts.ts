/** Accepting takes about a tenth of a millisecond, so a flood of connections delays other work by a few. */
const MAX_IN_A_ROW = 64

/**
 * Node accepts one connection for each turn of its loop. While turns are long, the other connections wait in the
 * kernel, where their requests' class cannot be seen. So work that would lengthen a turn lets them in first.
 */
export class Accepts {
  #count = 0
  /** The count when a deferred turn last ended. */
  #checkedCount = 0

  readonly note = (): void => {
    this.#count++
  }

  /** Runs `work` at the end of the first turn that accepts no connection, or after `MAX_IN_A_ROW` that did. */
  readonly defer = (work: () => void): void => {
    setImmediate(this.#endTurn, work, this.#checkedCount, 0)
  }

  readonly #endTurn = (work: () => void, count: number, turns: number): void => {
    this.#checkedCount = this.#count
    if (this.#count > count && turns < MAX_IN_A_ROW) setImmediate(this.#endTurn, work, this.#count, turns + 1)
    else work()
  }
}
