const EVENT_STREAM = /^text\/event-stream/i

/** Takes an Accept or a Content-Type. */
export function isEventStreamType(value: unknown): boolean {
  return typeof value === 'string' && EVENT_STREAM.test(value)
}
