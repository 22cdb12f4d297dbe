import { setTimeout as sleep } from 'node:timers/promises'
import { Command } from 'commander'
import { LEASE_MS } from '../../src/redis/quota/quota-batches.ts'
import { duration, runCommand } from '../harness/command.ts'
import { figure, Progress } from '../harness/output.ts'
import { Fleet } from './fleet.ts'
import { checkFaultsWereFelt, checkLeftovers, checkProcesses, countLeases } from './inspection.ts'
import { SpentQuotas } from './long-quotas.ts'
import { report } from './report.ts'
import { Traffic } from './traffic.ts'
import { FAULTS, type Fault, isZero } from './verdicts.ts'

const BETWEEN_FAULTS_MS = 4000
const SURGE_SECONDS = 4
/** No fault starts in the last stretch, so that a lease whose release was lost in an outage has expired. */
const CALM_END_MS = LEASE_MS + 2 * BETWEEN_FAULTS_MS
const MEMORY_SAMPLES = 40

/** Each fault in turn, and every one at least once. */
async function inject(
  fleet: Fleet,
  traffic: Traffic,
  spent: SpentQuotas,
  faults: Fault[],
  lastStartMs: number,
): Promise<void> {
  const actions: Record<Fault['name'], () => Promise<void>> = {
    reload: () => fleet.reload(),
    'Redis kill': () => fleet.killRedis(),
    surge: () => traffic.surge(SURGE_SECONDS),
    'replica restart': () => fleet.restartReplica(),
    'replica move': () => fleet.moveReplica(),
    'bad reload': () => fleet.reloadBadly(),
    'Redis freeze': () => fleet.freezeRedis(),
    'Redis flush': () => fleet.flushRedis(),
  }
  await sleep(BETWEEN_FAULTS_MS)
  while (faults.length < FAULTS.length || performance.now() < lastStartMs) {
    const name = FAULTS[faults.length % FAULTS.length] as Fault['name']
    await spent.across(name, async (): Promise<void> => {
      const startMs = performance.now()
      await actions[name]()
      faults.push({ name, startMs, endMs: performance.now() })
      await sleep(BETWEEN_FAULTS_MS)
    })
  }
}

async function soak({ duration: seconds }: { duration: number }): Promise<void> {
  const fleet = await Fleet.start()
  const origins = fleet.gateways.map(({ url }): string => url)
  const traffic = new Traffic(origins)
  const spent = new SpentQuotas(origins)
  const { book } = traffic
  const faults: Fault[] = []
  const startMs = performance.now()
  const endMs = startMs + seconds * 1000

  const progress = new Progress('soak')
  const sampleEveryMs = (seconds * 1000) / MEMORY_SAMPLES
  const sampler = setInterval((): void => {
    for (const gateway of fleet.gateways) gateway.signal('SIGUSR2')
  }, sampleEveryMs)
  const ticker = setInterval((): void => {
    const elapsed = Math.min(seconds, (performance.now() - startMs) / 1000)
    progress.show(elapsed / seconds, `${figure(elapsed)}/${seconds} s  ${faults.length} faults`)
  }, 1000)

  const stop = new AbortController()
  const flowing = traffic.flow(stop.signal)
  await inject(fleet, traffic, spent, faults, endMs - CALM_END_MS)
  await sleep(Math.max(LEASE_MS, endMs - performance.now()))
  const leasesInUse = await fleet.redis.ask(countLeases)
  stop.abort()
  clearInterval(sampler)
  await flowing
  clearInterval(ticker)
  progress.end()

  const checks = [
    isZero('Errors that no fault explains', book.unexplained(faults).length),
    book.coverage(),
    spent.check(),
    { name: 'Leases in Redis while traffic flowed', passed: leasesInUse > 0, found: figure(leasesInUse) },
    ...(await checkLeftovers(fleet)),
    ...(await checkFaultsWereFelt(fleet, faults)),
    ...(await checkProcesses(fleet)),
  ]
  report({ book, faults, checks, gateways: fleet.gateways, startMs, sampleEveryMs })
  const failed = checks.filter(({ passed }): boolean => !passed).length
  console.log(failed === 0 ? 'The soak passed.' : `The soak failed ${failed} of its checks.`)
  process.exitCode = failed === 0 ? 0 : 1
}

await runCommand(
  new Command('npm run soak --')
    .description('Sends mixed traffic through two gateways while things break, then looks for leaks and stray errors.')
    .option('--duration <time>', 'in seconds, or as 30min; at least a minute', duration(60, 6 * 3600), 600)
    .action(soak),
)
