import { bursts } from './bursts.ts'
import { collapse } from './collapse.ts'
import type { Experiment } from './experiment.ts'
import { graphql } from './graphql.ts'
import { grpc } from './grpc.ts'
import { herd } from './herd.ts'
import { inService } from './in-service.ts'
import { outage } from './outage.ts'
import { priority } from './priority.ts'
import { race } from './race.ts'
import { saturation } from './saturation.ts'
import { sync } from './sync.ts'
import { weights } from './weights.ts'

/** In the order in which they run. `saturation` is last, because it moves this process off a core for good. */
export const EXPERIMENTS: ReadonlyMap<string, Experiment> = new Map(
  Object.entries({
    collapse,
    priority,
    bursts,
    race,
    sync,
    herd,
    weights,
    outage,
    graphql,
    grpc,
    'in-service': inService,
    saturation,
  }),
)
