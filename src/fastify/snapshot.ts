import type { AdmissionController } from '../engine/admission-controller.ts'
import type { Classifier } from '../engine/classify/classify.ts'
import type { OrdinaryPreflights } from '../engine/ordinary-preflights.ts'
import type { Log } from '../log.ts'
import type { Policy } from '../policy/model.ts'
import type { Observer } from '../telemetry/observer.ts'
import type { RefusalProblems } from './messages/problems.ts'

/** All that a request needs, as of one policy. A request keeps the snapshot that it arrived under. */
export interface Snapshot {
  readonly policy: Policy
  readonly classifier: Classifier
  readonly ordinaryPreflights: OrdinaryPreflights
  readonly refusals: RefusalProblems
  readonly controller: AdmissionController
  readonly observer: Observer
  readonly log: Log
}
