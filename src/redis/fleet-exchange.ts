import { createHash, randomUUID } from 'node:crypto'
import { z } from 'zod'
import { type Clock, every } from '../clock.ts'
import type { Log } from '../log.ts'
import { EXCHANGE_MS, type FleetMember, NEWS_LIFE_MS } from '../shedding/fleet.ts'
import { EMPTY_READING, LESSONS, PHASES, type Plan, type Reading, type Report } from '../shedding/plan.ts'
import type { RedisLink } from './link.ts'

/** JSON writes Infinity as null. */
const slots = z
  .number()
  .nullable()
  .transform((value): number => value ?? Infinity)

const planSchema: z.ZodType<Plan> = z.object({
  step: z.number(),
  phase: z.enum(PHASES),
  lesson: z.enum(LESSONS),
  limit: slots,
  steadyLimit: slots,
  ceiling: slots,
})

const reportSchema: z.ZodType<Report> = z.object({
  step: z.number(),
  reading: z.record(z.enum(Object.keys(EMPTY_READING) as (keyof Reading)[]), z.number()),
  demand: z.array(z.number()),
})

const replySchema = z.tuple([z.number(), z.string()], z.string())

/** Trades each shared upstream's report and plan with the other gateways. No request waits for any of it. */
export function joinFleet(
  shedding: { readonly shared: ReadonlyMap<string, FleetMember> },
  link: RedisLink,
  { clock, log }: { clock: Clock; log: Log },
): { close(): Promise<void> } {
  const gatewayId = randomUUID()
  const underWay = new Set<string>()
  let closed = false
  let warned = false

  function send(upstream: string, report: string, plan: string): Promise<unknown> {
    const digest = createHash('sha256').update(upstream).digest('base64url').slice(0, 16)
    return link.run('fleet', [`${link.prefix}:v1:fleet:{${digest}}`], [gatewayId, report, plan, NEWS_LIFE_MS])
  }

  async function exchange(upstream: string, member: FleetMember): Promise<void> {
    underWay.add(upstream)
    // The link logs and counts its own failures, and a member that hears nothing knows what to do.
    const reply = await send(upstream, JSON.stringify(member.report), JSON.stringify(member.plan)).catch((): void => {})
    underWay.delete(upstream)
    if (!reply || closed) return
    try {
      const [leads, plan, ...peers] = replySchema.parse(reply)
      member.hear({
        leads: leads === 1,
        plan: plan ? planSchema.parse(JSON.parse(plan)) : undefined,
        peers: peers.map((peer): Report => reportSchema.parse(JSON.parse(peer))),
      })
    } catch (error) {
      if (!warned) log.error({ err: error }, 'cannot read the fleet’s reports, so this gateway limits by itself')
      warned = true
    }
  }

  function exchangeAll(): void {
    for (const [upstream, member] of shedding.shared) if (!underWay.has(upstream)) void exchange(upstream, member)
  }

  exchangeAll()
  const timer = every(clock, EXCHANGE_MS, exchangeAll)
  return {
    async close(): Promise<void> {
      closed = true
      timer.cancel()
      await Promise.allSettled([...shedding.shared.keys()].map((upstream): Promise<unknown> => send(upstream, '', '')))
    },
  }
}
