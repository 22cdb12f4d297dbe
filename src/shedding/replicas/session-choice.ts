import type { ReplicaHealth } from './replica-health.ts'

/**
 * The first replica in a session's order that is not lost, whatever its load.
 * Where every call has a key, only its own sessions can show that a lost replica is back, so one of them is its trial.
 */
export function replicaForSession(
  replicas: readonly ReplicaHealth[],
  ranked: readonly string[],
  isDueTrial: (lost: ReplicaHealth) => boolean,
): ReplicaHealth {
  let leastRecent: ReplicaHealth | undefined
  for (const replica of replicas) replica.passedOver++
  for (const url of ranked) {
    const replica = replicas.find((each): boolean => each.url === url) as ReplicaHealth
    if (!replica.isLost || isDueTrial(replica)) return replica
    if (!leastRecent || replica.pickedMs < leastRecent.pickedMs) leastRecent = replica
  }
  // When all are lost, each is tried in turn.
  return leastRecent as ReplicaHealth
}
