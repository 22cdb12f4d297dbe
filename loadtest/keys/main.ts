import { hash } from 'node:crypto'
import { EventEmitter, once } from 'node:events'
import { renameSync, writeFileSync } from 'node:fs'
import { createServer, type Server } from 'node:http'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Command } from 'commander'
import { markdownTable } from 'markdown-table'
import { graceMs } from '../../src/identity/key-grace.ts'
import { runCommand, someOf, wholeNumber } from '../harness/command.ts'
import { startGateway } from '../harness/gateway.ts'
import { temporaryFolder } from '../harness/processes.ts'

interface Sample {
  readonly pauseMs: number
  /** The main thread's CPU between two turns of its event loop. Other work on the machine does not add to it. */
  readonly pauseCpuMs: number
  readonly cpuMs: number
  readonly rssBytes: number
  readonly peakRssBytes: number
}

type Key = Record<'id' | 'sha256' | 'tier' | 'org', string>

const csvOf = (keys: Key[]): string =>
  `id,sha256,tier,org\n${keys.map((key): string => `${Object.values(key)}\n`).join('')}`
const yamlRow = ({ id, sha256, tier, org }: Key): string =>
  `- { id: ${id}, sha256: ${sha256}, tier: ${tier}, org: ${org} }\n`
const WRITERS = {
  csv: csvOf,
  json: JSON.stringify,
  yaml: (keys: Key[]): string => keys.map(yamlRow).join(''),
  url: csvOf,
}
type Kind = keyof typeof WRITERS
const KINDS = Object.keys(WRITERS) as Kind[]

const RELOADS = 3
const SETTLE_MS = 3000
const REQUEST_GAP_MS = 20
const PATIENCE_MS = 600_000
const HEADINGS = ['List', 'Size', 'Longest pause, CPU', 'By the clock', 'CPU a reload', 'Memory at rest', 'At its peak']

const megabytes = (bytes: number): string => `${Math.round(bytes / 2 ** 20)} MB`

function keysOf(count: number, version: number): Key[] {
  return Array.from({ length: count }, (_, index): Key => {
    const sha256 = hash('sha256', index === 0 ? `version-${version}` : `key-${index}`)
    return { id: `customer-${index}`, sha256, tier: 'paid', org: `org-${index % 50_000}` }
  })
}

async function listen(server: Server): Promise<string> {
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`
}

/** Changes one key `RELOADS` times and then reloads the policy alone, while requests with listed keys go on. */
async function measure(kind: Kind, count: number): Promise<string[]> {
  const file = join(temporaryFolder(), 'keys.txt')
  let [text, etag] = ['', '']
  const publish = (version: number): void => {
    text = WRITERS[kind](keysOf(count, version))
    etag = `"${version}"`
    writeFileSync(`${file}.new`, text)
    renameSync(`${file}.new`, file)
  }
  const server = createServer(({ url, headers }, outgoing): void => {
    if (url !== '/keys') outgoing.end()
    else if (headers['if-none-match'] === etag) outgoing.writeHead(304).end()
    else outgoing.setHeader('etag', etag).end(text)
  })
  const upstream = await listen(server)
  publish(0)

  const lines = new EventEmitter()
  const keys = kind === 'url' ? { url: `${upstream}/keys`, every: '2s' } : file
  const gateway = await startGateway(
    { upstream, callers: [{ apiKey: { keys } }], tiers: { anonymous: { rate: 'deny' }, paid: { rate: '1000/s' } } },
    {
      node: [process.execPath, '--require', join(import.meta.dirname, 'probe.cjs')],
      onLine: (line): unknown => line.startsWith('{') && lines.emit(JSON.parse(line).msg, JSON.parse(line)),
    },
  )
  const signal = AbortSignal.timeout(PATIENCE_MS)
  const sample = async (): Promise<Sample> => {
    gateway.signal('SIGUSR2')
    return (await once(lines, 'sample', { signal }))[0]
  }
  const isKnown = async (key: string): Promise<boolean> => {
    await sleep(REQUEST_GAP_MS, undefined, { signal })
    const response = await fetch(gateway.url, { headers: { 'x-api-key': key } })
    await response.arrayBuffer()
    return response.status !== 403
  }
  const callAsOldKey = async (): Promise<void> => {
    if (!(await isKnown(`key-${1 + Math.floor(Math.random() * (count - 1))}`)))
      throw new Error('A listed key was refused.')
  }
  const callUntil = async (isDone: () => Promise<boolean> | boolean): Promise<void> => {
    while (!(await isDone())) await callAsOldKey()
  }
  const rest = async (): Promise<Sample> => {
    const endMs = performance.now() + graceMs(count) + SETTLE_MS
    await callUntil((): boolean => performance.now() > endMs)
    return sample()
  }

  while (!(await isKnown('version-0')));
  await sleep(SETTLE_MS)
  await sample()
  for (let version = 1; version <= RELOADS; version++) {
    publish(version)
    await callUntil((): Promise<boolean> => isKnown(`version-${version}`))
  }
  const reloads = await sample()
  gateway.signal('SIGHUP')
  const after = await rest()
  await gateway.stop()
  server.close()
  return [
    kind,
    megabytes(text.length),
    `${Math.ceil(Math.max(reloads.pauseCpuMs, after.pauseCpuMs))} ms`,
    `${Math.ceil(Math.max(reloads.pauseMs, after.pauseMs))} ms`,
    `${(reloads.cpuMs / RELOADS / 1000).toFixed(1)} s`,
    megabytes(after.rssBytes),
    megabytes(Math.max(reloads.peakRssBytes, after.peakRssBytes)),
  ]
}

await runCommand(
  new Command('npm run bench:keys --')
    .description("measure a gateway's pauses and memory while it reloads a long key list (Linux only)")
    .option('--keys <count>', 'how many keys', wholeNumber(2, 1_000_000), 500_000)
    .option('--only <lists>', `some of ${KINDS}; url serves CSV`, someOf(KINDS), KINDS)
    .action(async ({ keys, only }: { keys: number; only: Kind[] }): Promise<void> => {
      const rows: string[][] = []
      for (const kind of only) rows.push(await measure(kind, keys))
      console.log(markdownTable([HEADINGS, ...rows]))
    }),
)
