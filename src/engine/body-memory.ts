/** For all the bodies that rules have a gateway hold. */
const MAX_HELD_BYTES = 128 * 2 ** 20

export interface BodyHolder {
  /** Its bytes no longer count. It must let go of them, and refuse its request. */
  evicted(): void
}

/**
 * Bounds the memory of held bodies. When it is full, the largest goes, or of several the longest idle. If newcomers were
 * refused instead, a few slow uploads could keep out every small request.
 */
export class BodyMemory {
  readonly #maxBytes: number
  /** By the leading zeros of their sizes, so each is within a factor of two of the others in its group. */
  readonly #groups = Array.from({ length: 33 }, (): Set<BodyHolder> => new Set())
  readonly #sizes = new Map<BodyHolder, number>()
  #bytes = 0

  constructor(maxBytes = MAX_HELD_BYTES) {
    this.#maxBytes = maxBytes
  }

  get bytes(): number {
    return this.#bytes
  }

  /** It may evict any holder, this one included. */
  add(holder: BodyHolder, bytes: number): void {
    const size = (this.#sizes.get(holder) ?? 0) + bytes
    this.release(holder)
    this.#sizes.set(holder, size)
    this.#groups[Math.clz32(size)]?.add(holder)
    this.#bytes += size
    for (const group of this.#bytes > this.#maxBytes ? this.#groups : []) {
      for (const largest of group) {
        if (this.#bytes <= this.#maxBytes) return
        this.release(largest)
        largest.evicted()
      }
    }
  }

  release(holder: BodyHolder): void {
    const size = this.#sizes.get(holder) ?? 0
    this.#sizes.delete(holder)
    this.#groups[Math.clz32(size)]?.delete(holder)
    this.#bytes -= size
  }
}
