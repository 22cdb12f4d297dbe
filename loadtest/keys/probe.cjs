// Preloaded into the built gateway, on Linux. On SIGUSR2 it prints what has happened since the last time.
const { readFileSync } = require('node:fs')
const { isMainThread } = require('node:worker_threads')

const threadCpuMs = () => Number.parseInt(readFileSync(`/proc/self/task/${process.pid}/schedstat`, 'latin1'), 10) / 1e6

if (isMainThread) {
  let worst = { pauseMs: 0, pauseCpuMs: 0, peakRssBytes: 0 }
  let [lastMs, lastCpuMs] = [performance.now(), threadCpuMs()]
  let usage = process.cpuUsage()
  setInterval(() => {
    const [nowMs, cpuMs] = [performance.now(), threadCpuMs()]
    worst.pauseMs = Math.max(worst.pauseMs, nowMs - lastMs)
    worst.pauseCpuMs = Math.max(worst.pauseCpuMs, cpuMs - lastCpuMs)
    worst.peakRssBytes = Math.max(worst.peakRssBytes, process.memoryUsage.rss())
    lastMs = nowMs
    lastCpuMs = cpuMs
  }, 2).unref()
  process.on('SIGUSR2', () => {
    const { user, system } = process.cpuUsage(usage)
    const sample = { ...worst, cpuMs: (user + system) / 1000, rssBytes: process.memoryUsage.rss() }
    console.log(JSON.stringify({ msg: 'sample', ...sample }))
    worst = { pauseMs: 0, pauseCpuMs: 0, peakRssBytes: 0 }
    usage = process.cpuUsage()
  })
}
