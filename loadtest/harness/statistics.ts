export function sum(values: readonly number[]): number {
  return values.reduce((total, value): number => total + value, 0)
}

export function mean(values: readonly number[]): number {
  return sum(values) / values.length
}

/** By nearest rank, so it is always a value that was seen. NaN when there are none. */
export function percentile(values: readonly number[], percent: number): number {
  const rank = Math.max(1, Math.ceil((percent * values.length) / 100))
  return Float64Array.from(values).sort()[rank - 1] ?? Number.NaN
}

/** With an even count, the mean of the middle two. */
export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b): number => a - b)
  return mean(sorted.slice(Math.floor((sorted.length - 1) / 2), Math.floor(sorted.length / 2) + 1))
}

export function times<Item>(count: number, make: (index: number) => Item): Item[] {
  return Array.from({ length: count }, (_, index): Item => make(index))
}
