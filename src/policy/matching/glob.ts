/** The text before, between and after the stars of something like `report-*.csv`. With no star, it has one piece. */
export type Glob = readonly string[]

/** It never goes back, so a client's text cannot make it slow as it could a regular expression. */
export function matchesGlob(glob: Glob, text: string): boolean {
  const first = glob[0] as string
  if (glob.length === 1) return text === first
  if (!text.startsWith(first)) return false
  let at = first.length
  for (let index = 1; index < glob.length - 1; index++) {
    const piece = glob[index] as string
    at = text.indexOf(piece, at)
    if (at < 0) return false
    at += piece.length
  }
  const last = glob.at(-1) as string
  return text.length - last.length >= at && text.endsWith(last)
}
