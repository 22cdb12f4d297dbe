// What the declared scenarios are made of.
import { mix, type ReplicaSettings, type ServiceEvent, type Stream } from '../scenario.ts'

export const critical = { priority: 'critical' } as const
export const interactive = { priority: 'interactive' } as const
export const background = { priority: 'background' } as const
export const bulk = { priority: 'bulk' } as const

export const item = { route: 'item' }
export const search = { route: 'search' }
export const users = { group: 'user' }
/** So many callers that hardly any is seen twice. */
export const strangers = { callers: 1_000_000 }

/** More workers than any scenario has calls. */
export const ROOMY = 1_000_000

/** 200 requests a second. Unloaded, its p99 is 96 ms. */
export const small: ReplicaSettings = { workers: 10, serviceMs: { item: 50 } }
/** More workers than any scenario needs. */
export const AMPLE = 2000

/** Half of `small`'s capacity, then `rps` from the fifth second. */
export function stepTo(rps: number): Stream[] {
  return [...mix(100, { to: 5 }), ...mix(rps, { from: 5 })]
}

/** Calls that are already in the service's queue when the gateway starts. */
export function backlogOf(calls: number): Stream {
  return { ...bulk, burst: calls, direct: true, group: 'earlier' }
}

export function pauses(starts: readonly number[], seconds: number): ServiceEvent[] {
  return starts.flatMap((at): ServiceEvent[] => [
    { at, service: { frozen: true } },
    { at: at + seconds, service: { frozen: false } },
  ])
}

export const ROUTE_NAMES: readonly string[] = `
  accounts addresses agents albums alerts articles assets authors badges balances banners baskets bills boards bookings
  books brands budgets calendars campaigns cards carts channels charges cities claims clients comments contacts contracts
  countries coupons courses credits customers deals devices discounts documents drafts drivers events exports feeds files
  folders forms friends games genres goals groups guests hotels images imports invoices jobs labels leads lessons links
  lists members menus messages notes offers orders pages payments people photos places plans players posts prices products
  profiles projects quotes ratings receipts refunds regions reviews roles rooms seats shops songs stores tags tasks teams
  tickets topics trips videos`
  .trim()
  .split(/\s+/)
