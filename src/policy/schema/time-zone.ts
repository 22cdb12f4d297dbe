import { nearest } from '../text/wording.ts'
import { demand, scalar } from './fields.ts'

const EXPECTED = 'a time zone such as Europe/London'

export const timeZone = scalar(EXPECTED, (written): string => {
  // Intl takes abbreviations too, but its BST is Bangladesh's, and its EST has no summer time.
  if (/^(utc|[a-z]+\/.+)$/i.test(written) && isKnown(written)) return written
  const zones = Intl.supportedValuesOf('timeZone')
  const city = `/${written.replaceAll(' ', '_').toLowerCase()}`
  const guess = zones.find((zone): boolean => zone.toLowerCase().endsWith(city)) ?? nearest(written, zones)
  demand(false, `expected ${EXPECTED}${guess ? `; did you mean "${guess}"?` : ''}`)
})

function isKnown(timeZone: string): boolean {
  try {
    new Intl.DateTimeFormat('en', { timeZone })
    return true
  } catch {
    return false
  }
}
