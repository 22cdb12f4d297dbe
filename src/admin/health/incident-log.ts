import type { Incident } from '../../telemetry/reports.ts'
import { type Finding, isSameTrouble, worstFirst } from './finding.ts'

/** A trouble that is back within this has never really gone. */
const RELAPSE_MS = 30_000
const MAX_ENDED = 50

interface Entry {
  latest: Finding
  /** What is remembered of it, since its last seconds are its mildest. */
  peak: Finding
  readonly sinceUnixMs: number
  untilUnixMs: number | undefined
}

/** Turns each second's findings into incidents, which have a start and an end. */
export class IncidentLog {
  #lasting: Entry[] = []
  /** The latest first. */
  #ended: Entry[] = []

  record(findings: readonly Finding[], unixMs: number): void {
    const known = [...this.#lasting, ...this.#ended]
    const lasting = findings.map((finding): Entry => {
      const entry = known.find(
        ({ latest, untilUnixMs = unixMs }): boolean =>
          isSameTrouble(latest, finding) && unixMs - untilUnixMs < RELAPSE_MS,
      ) ?? { latest: finding, peak: finding, sinceUnixMs: unixMs, untilUnixMs: undefined }
      if (worstFirst(finding, entry.peak) <= 0) entry.peak = finding
      entry.latest = finding
      entry.untilUnixMs = undefined
      return entry
    })
    this.#lasting = lasting
    this.#ended = known.filter((entry): boolean => !lasting.includes(entry)).slice(0, MAX_ENDED)
    for (const entry of this.#ended) entry.untilUnixMs ??= unixMs
  }

  /** Those that last, in the order of their findings, and then those that have ended, the latest first. */
  incidents(): Incident[] {
    return [...this.#lasting, ...this.#ended].map(({ latest, peak, sinceUnixMs, untilUnixMs }): Incident => {
      if (untilUnixMs !== undefined) return { ...peak, sinceUnixMs, untilUnixMs }
      return { ...latest, sinceUnixMs, peakTitle: peak.severity === latest.severity ? undefined : peak.title }
    })
  }
}
