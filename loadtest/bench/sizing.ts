import { figure, table } from '../harness/output.ts'
import { startRedis } from '../harness/redis.ts'
import { times } from '../harness/statistics.ts'
import { chargesUnder, connectStore } from '../harness/stores.ts'
import { replica } from './replica.ts'
import { type RigOptions, setUpRig } from './rig.ts'
import { alternate, medianOf } from './rounds.ts'

const CALLERS = 100_000
/** Checks in one turn of a gateway's event loop, which share a script call: from a quiet gateway to a busy one. */
const BATCHES = [1, 8, 32]
const LIMIT_NAMES = ['per-minute', 'per-day', 'search']

type Cost = Record<'redisUs' | 'checksPerSecond', number>

async function sizeFor(limits: number, { rounds, seconds }: RigOptions): Promise<string[][]> {
  const redis = await startRedis()
  const { store, close } = await connectStore(redis.url)
  // The slow refill keeps every counter alive.
  const rules = LIMIT_NAMES.slice(0, limits).map((name) => [name, { rate: '1/day', burst: 1_000_000 }])
  const chargesOf = chargesUnder({ limits: Object.fromEntries(rules) })
  let checked = 0
  async function check(batch: number): Promise<void> {
    const verdicts = await Promise.all(times(batch, () => store.charge(chargesOf(`caller-${checked++ % CALLERS}`))))
    if (verdicts.some(({ kind }): boolean => kind !== 'granted')) throw new Error('A check was refused')
  }

  const empty = await redis.usage()
  while (checked < CALLERS) await check(1000)
  const bytesPerCaller = ((await redis.usage()).bytes - empty.bytes) / CALLERS
  const keys = await redis.ask((client) => client.dbsize())
  if (keys < CALLERS) throw new Error(`Redis holds ${keys} keys for ${CALLERS} callers`)

  const results = await alternate(`${limits} limit(s)`, BATCHES, rounds, async (batch): Promise<Cost> => {
    const before = { checked, ...(await redis.usage()) }
    for (const endMs = performance.now() + seconds * 1000; performance.now() < endMs; ) await check(batch)
    const redisUs = (1000 * ((await redis.usage()).cpuMs - before.cpuMs)) / (checked - before.checked)
    return { redisUs, checksPerSecond: 1e6 / redisUs }
  })
  await close()
  await redis.stop()
  return results.map((costs, index): string[] => [
    String(limits),
    figure(bytesPerCaller),
    figure(bytesPerCaller / limits),
    String(BATCHES[index]),
    figure(medianOf(costs, 'redisUs'), 1),
    figure(medianOf(costs, 'checksPerSecond')),
  ])
}

/** What a caller costs Redis in memory, and a request's check in CPU time. A shard has one core for scripts. */
async function shard(options: RigOptions): Promise<string> {
  const rows = [...(await sizeFor(1, options)), ...(await sizeFor(LIMIT_NAMES.length, options))]
  const speed = ['Checks a call', 'Redis µs a check', 'Checks/s at a full core']
  return table(['Limits a caller', 'Bytes a caller', 'Bytes a counter', ...speed], rows, 0)
}

export async function* sizing(options: RigOptions): AsyncGenerator<string> {
  // Before the rig, which would put Redis and its client on one core. No real shard runs so, and it costs far more.
  yield await shard(options)
  yield await replica(await setUpRig(options))
}
