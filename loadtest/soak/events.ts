export const EVENT_GAP_MS = 100

/** The nth event of a stream, from 1. It reports usage, as a completion's events do. */
export const eventText = (nth: number): string => `data: {"usage":{"tokens":${nth}}}\n\n`
