// Every number that shedding is tuned by, with its reason. docs/shedding.md explains the design.

/** Often enough to act within the latency of an ordinary call. */
export const TICK_MS = 50

export const ROUTES = {
  /** For one upstream. Large APIs have a few hundred in use at once. */
  max: 1000,
  /** More names than this in one place of a path are data, such as user names. */
  maxSiblings: 64,
  /** Deeper segments rarely choose another handler. */
  maxDepth: 6,
  /** An unused route is kept this long for each call that it has had, so a scanner's paths go first. */
  keptMsPerCall: 5000,
  maxKeptMs: 600_000,
  /** New routes beyond this many in a few seconds are measured together at first. */
  crowd: 12,
} as const

export const CALLS = {
  /** A call is late past this many unloaded latencies, */
  lateLatencies: 1.5,
  /** and never sooner than this, since shorter pauses are routine. */
  minLateMs: 40,
  /** A call this many latencies old is not in a queue that the limit allows, and gives up its slot. */
  parkedLatencies: 10,
  /** The least age for that. A route that takes this long is a long one: a queue's delay does not show in it. */
  longMs: 1000,
  /** A client that leaves sooner than this changed its mind. It was not kept waiting. */
  minPatienceMs: 250,
} as const

export const BASELINE = {
  /** The first calls of a route have the fewest ahead of them, so its first batch is small. */
  batchCalls: 8,
  /** Calls are compared once this share has ended. Waiting for the very last would take ten times as long. */
  endedShare: 0.9,
  /** Long enough that a baseline does not follow a queue as it builds. */
  memoryMs: 60_000,
} as const

export const PACING = {
  /** Before anything is known. A few dozen calls are a short queue for a small service. */
  firstLimit: 32,
  /** In flight may triple each latency, so a surge that the service cannot take queues there for three at most. */
  gain: 3,
  /** Throughput that has been reached is remembered for about this long. */
  memoryMs: 10_000,
  /** Covers chance bursts at low concurrency. */
  spareSlots: 8,
  /** Pacing counts a call as at least this long, because queues of a few milliseconds harm nobody. */
  minLatencyMs: 15,
  /** After this many latencies at the limit, a queue would have made most calls late. */
  stepLatencies: 2.5,
  /** The length of a step when no higher class is there to protect. */
  minStepMs: 200,
  /** Calls are on time while at most this share of them is late. */
  lateShare: 0.2,
  /** Throughput under this share of the usual is a pause or a change of latency. No queue behaves so. */
  pausedShare: 0.15,
  /** Until a queue is confirmed, a route with under a quarter of the slots may use this many times the limit. */
  reserve: 1.5,
} as const

export const LIMIT = {
  /** Times the estimated workers: enough that no worker waits for the gateway, even if the estimate is a third low. */
  gain: 1.5,
  /** The gain falls as far as this while calls time out in the service's queue. */
  minGain: 1.1,
  /** Latency under this multiple of the baseline shows no queue. */
  inflated: 1.2,
  /** Estimates that differ by less than this factor agree. */
  agreement: 1.3,
  /** A measurement takes this many calls, and more with the spread of latency, for an error of about a tenth. */
  calls: 16,
  callsPerVariance: 100,
  /** A limit that holds nothing back is dropped after this long, or a hundred latencies. */
  memoryMs: 60_000,
  /** This many clients giving up with no answer between is a stall, and this many 503s are worth a probe. */
  failures: 8,
  /** Any service fails this share of its calls now and then. */
  rareFailures: 0.001,
} as const

export const PROBE = {
  /** A probe cuts to this part of the estimated workers, where nothing queues, */
  depth: 0.75,
  /** but never below this part of what is in flight, in case the service is slow and not full. */
  minShare: 0.3,
  /** Each further cut, while latency keeps falling. A smaller step would be lost in the noise. */
  descent: 0.65,
  /** The rest between probes, in probe lengths. It doubles while they agree, until they cost under 1% of capacity. */
  firstRest: 4,
  longestRest: 32,
} as const

export const GROUPING = {
  /** Log odds. About five calls that a queue would clearly have delayed release a route. */
  releaseEvidence: 10,
  /** A shorter delay is lost in the noise of a busy machine. */
  minDelayMs: 10,
  /** One call in fifty may be of a route that is being shed, to learn whether it is behind the bottleneck at all. */
  scoutShare: 0.02,
  /** Routes that were set apart are put together again after this long with no trouble. */
  calmMs: 5000,
  /** Keeps the fleet's messages small. Past it, routes stay together. */
  maxBottlenecks: 16,
} as const

export const QUEUE = {
  /** Bounds the memory of one class's waiting requests. */
  maxWaiting: 10_000,
  /** Excess demand is standing once it has kept requests waiting this long, or four latencies. */
  patienceMs: 5000,
  /** While a class is shed, it queues for two latencies and at least this long: enough to fill each free slot. */
  shortWaitMs: 100,
  /** Usage is tracked for this long after the limit last held a request back. Before that it would be wasted work. */
  contendedMs: 5000,
} as const

export const FAIRNESS = {
  /** Heavy callers call often, so they are the ones that stay. */
  maxCallers: 10_000,
  /** A flood stands out within a second, and is forgiven within half a minute. */
  halfLifeMs: 5000,
  /** Differences of a few requests are chance. */
  equalRequests: 8,
  /** A visit goes first for this many requests or this long, so that regulars cannot lock newcomers out. */
  visitRequests: 30,
  visitMs: 60_000,
  /** A caller who returns after this long starts a new visit. */
  visitGapMs: 30_000,
} as const

export const REPLICAS = {
  /** This many failures that a sibling would not have had eject a replica. */
  strikes: 5,
  /** So does latency this many times the usual. Unequal replicas differ by less, and get fewer calls instead. */
  slowness: 5,
  /** An ejected replica gets one call after this rest, which doubles with each that it fails. */
  firstRestMs: 500,
  maxRestMs: 5000,
  /** A new or returning replica starts at this part of a full share, and takes this long to reach all of it. */
  firstShare: 0.1,
  warmUpMs: 3000,
} as const

export const FLEET = {
  /** How often a gateway with traffic reports. The leader answers at every tick. */
  exchangeMs: 100,
  /** A gateway that has been silent for this long has left, and one that has heard nothing is on its own. */
  lifeMs: 1000,
  /** A gateway with no traffic for this long stops talking to Redis. */
  idleMs: 3000,
  /** The most callers whose usage one message carries, so that its size does not grow with the fleet. */
  maxCallers: 100,
  /** Without Redis, the gain of each class. All gateways see one queue, so low classes give way to high ones elsewhere. */
  partitionGains: [2.6, 2.1, 1.6, 1.25],
} as const

export const EVENT_LOOP = {
  /** Requests are waiting once every timer for `windowMs` has run this late. One pause does not count. */
  delayMs: 40,
  windowMs: 100,
  /** Critical requests are shed only once the delay has passed this. */
  criticalDelayMs: 200,
  /** A late timer with fewer arrivals than this behind it shows a starved process, which shedding would not help. */
  minWaiting: 16,
  /** A refused connection's rest counts as a delay this many times shorter, and never against critical requests. */
  refusalDiscount: 3,
  /** Each prompt window admits this much more, and the second after a delay that lasted less than `burstMs`. */
  raise: 1.04,
  burstRaise: 1.3,
  burstMs: 700,
  /** Delays with less than this between them are one episode. */
  episodeGapMs: 5000,
  /** Some requests always pass, so that there is a share to raise. */
  minAdmitted: 0.02,
  /** Critical requests are never cut below this share of arrivals. By then refusing is the work. */
  minCriticalAdmitted: 0.15,
} as const
