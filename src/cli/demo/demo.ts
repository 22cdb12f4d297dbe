import { randomBytes } from 'node:crypto'
import { fileURLToPath } from 'node:url'
import type { DemoControls, DemoSettings } from '../../admin/live/demo-controls.ts'
import { type Gateway, type GatewayOptions, startGateway } from '../../app/gateway.ts'
import type { Policy } from '../../policy/model.ts'
import { LoadGenerator } from './load-generator.ts'
import { SEARCH_WORKERS, startShop } from './shop.ts'

export const WORKERS = 10
export const SERVICE_MS = 50
const MAX_SETTINGS = { loadRps: 800, workers: 20 }
/** Twice what the search index can take. */
export const SEARCH_FLOOD_RPS = (2 * SEARCH_WORKERS * 1000) / SERVICE_MS

export interface Demo extends Gateway {
  readonly policyPath: string
  readonly token: string
  readonly capacityRps: number
}

/** The file names one address, so that it also works before any other service. */
function withSecondReplica(policy: Policy, url: string, secondUrl: string): Policy {
  if (policy.defaultUpstream.urls.join() !== url) return policy
  const defaultUpstream = { ...policy.defaultUpstream, urls: [url, secondUrl] }
  return { ...policy, defaultUpstream, upstreams: new Map(policy.upstreams).set(defaultUpstream.name, defaultUpstream) }
}

/** The sample shop behind config/policy.yaml, with a load generator that waits for the dashboard's word. */
export async function startDemo(options: Pick<GatewayOptions, 'env' | 'listen' | 'admin' | 'log'>): Promise<Demo> {
  const policyPath = fileURLToPath(new URL('../../../config/policy.yaml', import.meta.url))
  const shop = await startShop({ workers: WORKERS, serviceMs: SERVICE_MS })
  const generator = new LoadGenerator()
  const demo: DemoControls = {
    token: randomBytes(16).toString('hex'),
    max: MAX_SETTINGS,
    rpsPerWorker: 1000 / SERVICE_MS,
    settings: (): DemoSettings => ({
      loadRps: generator.rps,
      workers: shop.pool.workers,
      breaksReplica: shop.isSecondBroken,
      floodsSearch: generator.searchRps > 0,
    }),
    apply({ loadRps, workers, breaksReplica, floodsSearch }): void {
      generator.setRate(loadRps, floodsSearch ? SEARCH_FLOOD_RPS : 0)
      shop.isSecondBroken = breaksReplica
      shop.pool.resize(workers)
    },
  }

  const gateway = await startGateway({
    ...options,
    policyPath,
    // The policy sees none of the user's variables, so it reaches no real Redis and keeps the keys that are printed.
    env: { UPSTREAM_URL: shop.url, SPILLWAY_ADMIN_TOKEN: options.env.SPILLWAY_ADMIN_TOKEN },
    adaptPolicy: (policy): Policy => withSecondReplica(generator.admitTo(policy, shop.url), shop.url, shop.secondUrl),
    // The shop and the generator run on this loop too, so its delay says nothing about the gateway.
    sharesEventLoop: true,
    demo,
  }).catch(async (error: unknown): Promise<never> => {
    await shop.close()
    throw error
  })
  generator.aimAt(gateway.url)

  return {
    ...gateway,
    policyPath,
    token: demo.token,
    capacityRps: WORKERS * demo.rpsPerWorker,
    async close(hurry): Promise<void> {
      await generator.close()
      await gateway.close(hurry)
      await shop.close()
    },
  }
}
