/** By lower-case name. */
export type Headers = Readonly<Record<string, string | string[] | undefined>>

/** A header's value, with repeats joined by commas as Node joins them. */
export function headerValue(headers: Headers, name: string): string | undefined {
  const value = headers[name]
  if (typeof value === 'string') return value
  // A name such as `constructor` finds something that is no header.
  return Array.isArray(value) ? value.join(', ') : undefined
}
