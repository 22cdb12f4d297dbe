import type { Random } from '../../src/clock.ts'
import { seededRandom } from '../../test/support/random.ts'
import { figure, Progress } from '../harness/output.ts'
import { sum } from '../harness/statistics.ts'
import { arrivals, type Phase, pace, pick } from './arrivals.ts'
import type { Call, Send } from './clients.ts'
import { Tally } from './tally.ts'

/** One kind of call, and how much of the load it is. */
export interface Stream {
  readonly group: string
  readonly weight: number
  call(random: Random): Call
}

export interface Load {
  readonly phases: readonly Phase[]
  readonly streams: readonly Stream[]
}

/** One open-loop run. The same load always arrives the same way, so that runs can be compared. */
export async function offer(label: string, { phases, streams }: Load, send: Send): Promise<Tally> {
  const tally = new Tally()
  const random = seededRandom(1)
  const seconds = sum(phases.map((phase): number => phase.seconds))
  const startMs = performance.now()
  const nowMs = (): number => performance.now() - startMs

  const progress = new Progress(label)
  const ticker = setInterval((): void => {
    const now = Math.round(nowMs() / 1000)
    if (now > seconds) return
    const { offeredRps, goodputRps } = tally.summary([now - 1, now])
    progress.show(now / seconds, `${now}/${seconds} s  offered ${figure(offeredRps)}  goodput ${figure(goodputRps)}`)
  }, 1000)

  const skipped = await pace(arrivals(phases, seededRandom(2)), async (): Promise<void> => {
    const { group, call } = pick(streams, random)
    const sentAtMs = nowMs()
    tally.sent(group, sentAtMs)
    const answer = await send(call(random))
    tally.ended(group, sentAtMs, nowMs(), answer)
  })
  clearInterval(ticker)
  progress.end()
  if (skipped > 0) console.error(`This machine was too busy to send ${skipped} calls. They do not count as offered.`)
  return tally
}
