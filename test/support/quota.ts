export const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000]
export const MONTH = 30 * DAY
export const ALGORITHMS = ['token-bucket', 'leaky-bucket', 'fixed-window', 'sliding-window']

/** A rule of `amount` per `periodMs`, with the policy's defaults. With no amount it has no rate. */
export function rule(amount?: number, periodMs = HOUR, changes = {}) {
  const months = periodMs % MONTH === 0 ? periodMs / MONTH : undefined
  return {
    name: 'limit',
    rate: amount === undefined ? undefined : { amount, periodMs, months },
    algorithm: 'token-bucket',
    burst: amount ?? 0,
    maxDelayMs: 1000,
    align: 'clock',
    concurrent: undefined,
    syncMs: undefined,
    onStoreFailure: 'local',
    shadow: false,
    settlement: undefined,
    ...changes,
  }
}

export const charge = (rule, cost = 1, owner = 'ann', subject = '') => ({ rule, owner, subject, cost })

/** A charge on a counter that no caller owns. */
export const sharedCharge = (rule, subject = '', cost = 1) => ({ rule, owner: undefined, subject, cost })

/** Makes `count` requests one after another, and returns how many were granted. */
export async function countGranted(store, charges, count: number) {
  let granted = 0
  for (let made = 0; made < count; made++) if ((await store.charge(charges)).kind === 'granted') granted++
  return granted
}

export function recordingLog() {
  const lines = []
  const at = (level) => (fields, message) => lines.push({ level, ...fields, message })
  return { lines, info: at('info'), warn: at('warn'), error: at('error') }
}
