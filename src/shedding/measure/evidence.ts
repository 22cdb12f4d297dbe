import { GROUPING } from '../tuning.ts'

/** What a route's latency has shown of the queue at its bottleneck, in log odds. While all are low, little is known. */
export class Evidence {
  /** That it is outside the queue. */
  outside = 0
  /** The same from its own calls alone, in case its class has workers of its own. */
  alone = 0
  /** That its path is behind the queue. */
  behind = 0

  get isBehind(): boolean {
    return this.behind >= GROUPING.behindEvidence
  }

  /** Whether it is halfway to being released. */
  get isLikelyOutside(): boolean {
    return this.outside >= GROUPING.releaseEvidence / 2
  }
}
