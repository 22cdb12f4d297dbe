import { spawnSync } from 'node:child_process'
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { networkInterfaces, tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { parse, parseAllDocuments } from 'yaml'
import { parsePolicy } from '../../src/policy/load.ts'
import { folderWith } from '../support/gateway.ts'
import { eventually, send, upstreamWith } from '../support/gateway-http.ts'
import { spawnCli } from '../support/gateway-process.ts'
import { findProgram } from '../support/programs.mjs'
import { replicaEvent, scrape, startAdmin } from './rig.ts'

const read = (path) => readFileSync(path, 'utf8')
const metricNames = (text) => [...new Set(text.match(/\bspillway_[a-z_]+/g))]
const alerts = parse(read('config/deploy/alerts.yaml')).groups[0].rules
const grafana = JSON.parse(read('config/deploy/grafana.json'))
const queries = [...grafana.panels.flatMap((panel) => panel.targets), ...grafana.annotations.list].map(
  ({ expr }) => expr,
)
const manifests = parseAllDocuments(read('config/deploy/kubernetes.yaml')).map((document) => document.toJS())
const ofKind = (kind) => manifests.find((manifest) => manifest.kind === kind)

function expectPromtoolToPass(...args) {
  const { status, stdout, stderr } = spawnSync(findProgram('promtool'), args, { encoding: 'utf8' })
  expect(status, stdout + stderr).toBe(0)
}

test('the alert rules are valid, fire on their faults and stay quiet otherwise', () => {
  expectPromtoolToPass('check', 'rules', 'config/deploy/alerts.yaml')
  expectPromtoolToPass('test', 'rules', 'test/admin/alerts.test.yaml')
})

test.each(alerts.map((rule) => rule.alert))('%s has a unit test and a runbook entry', (name) => {
  expect(read('test/admin/alerts.test.yaml')).toContain(`alertname: ${name}\n`)
  expect(read('docs/operations.md')).toContain(`### ${name}\n`)
})

test("the Grafana dashboard's queries are valid PromQL", () => {
  const folder = mkdtempSync(join(tmpdir(), 'spillway-grafana-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const rules = queries.map((query, index) => ({
    record: `q${index}`,
    expr: query.replaceAll(/\$__(rate_interval|range)/g, '1m'),
  }))
  writeFileSync(join(folder, 'rules.json'), JSON.stringify({ groups: [{ name: 'grafana', rules }] }))
  expectPromtoolToPass('check', 'rules', join(folder, 'rules.json'))
})

test('every metric and label value that the alerts and Grafana name exists on an idle gateway', async () => {
  const { url, observer } = await startAdmin()
  // This one counter appears only with its first change.
  observer.sheddingChanged(replicaEvent())
  const series = [...(await scrape(url)).keys()]
  const files = ['alerts.yaml', 'grafana.json', 'kubernetes.yaml'].map((name) => read(`config/deploy/${name}`))
  expect(metricNames(series.join())).toEqual(expect.arrayContaining(metricNames(files.join())))

  const expressions = [...alerts.map((rule) => rule.expr), ...queries].join('\n')
  const wanted = [...expressions.matchAll(/(spillway_\w+)\{([^}]*)\}/g)].flatMap(([, name, selector]) =>
    [...selector.matchAll(/(\w+)=~?"([^$"]+)"/g)].flatMap(([, label, values]) =>
      values.split('|').map((value) => new RegExp(`^${name}\\{.*${label}="${value}"`)),
    ),
  )
  expect(wanted.length).toBeGreaterThan(10)
  for (const pattern of wanted) expect(series).toContainEqual(expect.stringMatching(pattern))
})

test('Grafana shows every metric that an alert reads, for one fleet at a time', () => {
  const alerted = metricNames(alerts.map((rule) => rule.expr).join())
  expect(metricNames(queries.join())).toEqual(expect.arrayContaining(alerted))
  for (const selector of queries.join().match(/\b(spillway_\w+|ALERTS)(\{[^}]*\})?/g)) {
    expect(selector).toContain('{job="$job", namespace=~"$namespace"')
  }
})

test('the docs name exactly the metrics that exist', async () => {
  const page = await (await fetch(`${(await startAdmin()).url}/metrics`)).text()
  const declared = metricNames(page.match(/^# TYPE .*/gm).join())
  expect(metricNames(read('docs/monitoring.md') + read('docs/operations.md')).sort()).toEqual(declared.sort())
})

test("Kubernetes' policy loads, its probes answer, and a pod has time to drain", async () => {
  const { server } = parsePolicy(ofKind('ConfigMap').data['policy.yaml'], 'policy.yaml', {
    REDIS_URL: 'redis://redis.invalid',
  })
  const pod = ofKind('Deployment').spec.template.spec
  expect(pod.terminationGracePeriodSeconds * 1000).toBeGreaterThan(server.drainDelayMs + server.drainTimeoutMs)

  const [{ readinessProbe, livenessProbe, volumeMounts, ports }] = pod.containers
  const { url } = await startAdmin()
  for (const { httpGet } of [readinessProbe, livenessProbe]) expect((await fetch(url + httpGet.path)).status).toBe(200)
  const command = JSON.parse(/^CMD (.*)/m.exec(read('Dockerfile'))[1])
  expect(command).toContain(`${volumeMounts[0].mountPath}/policy.yaml`)
  for (const { containerPort } of ports) expect(command).toContain(`:${containerPort}`)
})

test('every alert keeps fleets apart', () => {
  for (const { expr } of alerts) {
    expect(expr).not.toMatch(
      /\b(sum|min|max|count|avg|group) (?!by \(job, namespace\b)|\b(sum|min|max|count|avg|group)\(/,
    )
  }
})

test("the image's state folder is a volume that its user can write, in every deployment", () => {
  const dockerfile = read('Dockerfile')
  const [, folder] = /XDG_STATE_HOME=(\S+)/.exec(dockerfile)
  const [, user, group] = /^USER (\d+):(\d+)/m.exec(dockerfile)
  expect(dockerfile).toContain(`-o ${user} -g ${group} ${folder}\nVOLUME ${folder}\n`)
  const compose = parse(read('compose.yaml'))
  expect(compose.services.spillway.volumes).toContain(`state:${folder}`)
  expect(compose.volumes).toHaveProperty('state')
  const pod = ofKind('Deployment').spec.template.spec
  expect(pod.containers[0].volumeMounts).toContainEqual({ name: 'state', mountPath: folder })
  expect([pod.volumes.at(-1).name, pod.securityContext.fsGroup]).toEqual(['state', Number(group)])
})

test("the image's command listens on every kind of address that the machine has", async () => {
  const upstream = await upstreamWith()
  const folder = folderWith({ 'policy.yaml': `upstream: ${upstream.url}` })
  const command = JSON.parse(/^CMD (.*)/m.exec(read('Dockerfile'))[1])
  const { logs } = spawnCli(command.map((word) => word.replace('/etc/spillway', folder).replace(/:\d+$/, ':0')))
  const listening = () => logs().find(({ msg }) => msg === 'listening')
  await eventually(listening).toBeDefined()
  const addresses = Object.values(networkInterfaces())
    .flat()
    .map(({ address }) => address)
  const loopbacks = ['127.0.0.1', '::1'].filter((address) => addresses.includes(address))
  for (const hostname of loopbacks) {
    for (const url of [listening().url, listening().adminUrl]) {
      expect((await send(url, '/healthz', { hostname })).status).toBe(200)
    }
  }
  expect(upstream.seen.map(({ headers }) => headers['x-forwarded-for'])).toEqual(loopbacks)
})
