export function formatNumber(value: number | null | undefined): string {
  return value?.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 }) ?? '–'
}

export function formatTime(unixMs: number): string {
  return new Date(unixMs).toLocaleTimeString('en-GB')
}

/** With the day, unless that is today. */
export function formatMoment(unixMs: number, nowUnixMs: number): string {
  const day = (ms: number): string => new Date(ms).toLocaleDateString('en-GB', { day: 'numeric', month: 'short' })
  return day(unixMs) === day(nowUnixMs) ? formatTime(unixMs) : `${day(unixMs)} ${formatTime(unixMs)}`
}

export function formatDuration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000))
  if (seconds < 120) return `${seconds} s`
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`
}

export function plural(count: number, noun: string): string {
  return `${formatNumber(count)} ${noun}${count === 1 ? '' : 's'}`
}
