import type { Registry } from 'prom-client'
import { standardOutput } from '../logs/log-output.ts'
import { addCounter, addGauge } from './scraped-metrics.ts'

/** prom-client's default metrics would add a timer and a GC hook that never stop, and series that come and go. */
export function addProcessMetrics(registry: Registry): void {
  addCounter(registry, {
    name: 'spillway_process_cpu_seconds_total',
    help: 'User and system CPU time.',
    read(emit): void {
      const { user, system } = process.cpuUsage()
      emit((user + system) / 1e6)
    },
  })
  addCounter(registry, {
    name: 'spillway_event_loop_busy_seconds_total',
    help: 'Time that the event loop spent working. Its rate is 1 on a gateway with no room left.',
    read: (emit): void => emit(performance.eventLoopUtilization().active / 1000),
  })
  addCounter(registry, {
    name: 'spillway_access_log_dropped_total',
    help: 'Lines of the access log that were dropped because standard output was blocked or broken.',
    read: (emit): void => emit(standardOutput.dropped.requests),
  })
  addGauge(registry, {
    name: 'spillway_process_resident_memory_bytes',
    help: 'Resident memory.',
    read: (emit): void => emit(process.memoryUsage.rss()),
  })
  addGauge(registry, {
    name: 'spillway_process_heap_used_bytes',
    help: 'JavaScript heap in use.',
    read: (emit): void => emit(process.memoryUsage().heapUsed),
  })
}
