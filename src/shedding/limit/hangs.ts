// Finds the routes that have stopped answering while the rest are prompt. Their calls would fill every slot.
import { sum } from '../average.ts'
import { usualPerMsOf } from '../measure/pace.ts'
import { isPrompt, readingOf } from '../measure/reading.ts'
import { byPath, type RouteStats } from '../measure/route-stats.ts'
import type { Tick } from '../measure/tick.ts'
import { CALLS, LIMIT, PACING } from '../tuning.ts'
import { isSilent } from './pause.ts'
import type { State } from './state.ts'

type Routes = readonly RouteStats[]

/** A probe makes the rest prompt while the calls from before it are still being lost, so only its own calls count. */
export function hungAmong(routes: Routes, state: State['name'], { gateways, nowMs }: Tick): Routes {
  const probing = state === 'probing'
  const hung = byPathOrAlone(routes, (some): boolean =>
    probing ? hangInProbe(some, nowMs) : hangLately(some, state === 'limited', gateways),
  )
  if (hung.length === 0) return []
  const rest = routes.filter((route): boolean => !hung.includes(route))
  return (probing ? promptInProbe(rest, nowMs) : promptLately(rest, hung)) ? hung : []
}

/** A path usually hangs in all its classes, and together they show it sooner than each can. */
function byPathOrAlone(routes: Routes, hang: (some: Routes) => boolean): Routes {
  return byPath(routes).flatMap((path): Routes => (hang(path) ? path : path.filter((one): boolean => hang([one]))))
}

function hangLately(routes: Routes, limited: boolean, gateways: number): boolean {
  // Where the newest call is served first, each class loses a few calls between its answers.
  const answering = sum(routes, ({ answers }): number => answers.perMs) > PACING.silentShare * usualPerMsOf(routes)
  if (routes.length > 1 && answering) return false
  if (sum(routes, ({ dropped, impatient }): number => (impatient ? 0 : dropped)) >= LIMIT.failures) return true
  return !limited && sum(routes, ({ late }): number => late) >= LIMIT.failures / 2 && isSilent(routes, gateways)
}

function promptLately(routes: Routes, hung: Routes): boolean {
  const reading = readingOf(routes)
  const { unloadedMs, answersPerMs } = reading
  const silentMs = Math.max(
    ...hung.map(({ pace, dropped }): number => Math.max(pace.lateMs, dropped > 0 ? CALLS.longMs : 0)),
  )
  const shown = silentMs > PACING.stepLatencies * unloadedMs && answersPerMs * silentMs >= LIMIT.failures / 2
  return shown && isPrompt(reading)
}

function hangInProbe(routes: Routes, nowMs: number): boolean {
  const { sent, answered, dropped, spentMs, unloadedMs } = probedCalls(routes, nowMs)
  const overdue = answered === 0 && unloadedMs > 0 && spentMs > CALLS.parkedLatencies * unloadedMs
  return overdue && (dropped > 0 || (sent >= LIMIT.failures / 2 && spentMs / sent > CALLS.pollMs / 2))
}

/** Hung calls leave the rest few slots, and so few answers that all those of the probe are needed. */
function promptInProbe(routes: Routes, nowMs: number): boolean {
  const timed = routes.filter(({ probed, baseline }): boolean => baseline.known && (probed?.answered ?? 0) > 0)
  const { answered, spentMs, unloadedMs } = probedCalls(timed, nowMs)
  return answered >= LIMIT.failures / 2 && spentMs < LIMIT.gain * unloadedMs
}

type Totals = Record<'sent' | 'answered' | 'dropped' | 'spentMs' | 'unloadedMs', number>

function probedCalls(routes: Routes, nowMs: number): Totals {
  return {
    sent: sum(routes, ({ probed }): number => probed?.sent ?? 0),
    answered: sum(routes, ({ probed }): number => probed?.answered ?? 0),
    dropped: sum(routes, ({ probed }): number => probed?.dropped ?? 0),
    spentMs: sum(routes, ({ probed }): number => probed?.spentMs(nowMs, nowMs) ?? 0),
    unloadedMs: sum(routes, ({ probed, baseline }): number => (probed?.sent ?? 0) * baseline.meanMs),
  }
}
