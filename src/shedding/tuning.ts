// Every number that shedding is tuned by, with its reason. docs/shedding.md explains the design.

/** Often enough to act within the latency of an ordinary call. */
export const TICK_MS = 50

/** A difference in latency counts at this many. Many are tested often, so two would raise false alarms. */
export const STANDARD_ERRORS = 3

export const ROUTES = {
  /** For one upstream. Large APIs have a few hundred in use at once. */
  max: 1000,
  /** Past this share of them no name is learned, and the rest are for prefixes such as `/docs/**`. */
  learnedShare: 0.8,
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
  /** The least age for that, and the age for a route whose latency is not known. */
  longMs: 1000,
  /** Long polls are kept open for at least this long. */
  pollMs: 4000,
  /** A client that leaves sooner than this changed its mind, unless its call was late. It shows no stall and no hang. */
  minPatienceMs: 250,
  /** A route with patient clients counts as present for this long after its last call, since it may have few. */
  patientMs: 5000,
} as const

export const BASELINE = {
  /** The first calls of a route have the fewest ahead of them, so its first batch is small. */
  batchCalls: 8,
  /** With seven hits in ten, this many calls are all hits once in 5,000 times. One batch is, once in 17. */
  firmCalls: 24,
  /** Later batches grow with the spread of latency, since a few calls would miss a long tail. */
  batchCallsPerVariance: 20,
  /** The spread that is assumed until one has been measured, as of an ordinary database query. */
  firstSpread: 0.25,
  /** A wait of twice the work leaves less spread than this, even in very uneven work. */
  unqueuedSpread: 0.4,
  /** One cache hit in two makes this spread. */
  cachedSpread: 1,
  /** Two cache hits in three make this spread. Ordinary work has less. */
  tailSpread: 2,
  /** A wider spread comes from a pause, and would make every measurement take too long. */
  maxSpread: 10,
  /** Calls are compared once this share has ended and the rest are this many latencies old. Some never end. */
  endedShare: 0.9,
  tailLatencies: 6,
  /** Long enough that a baseline does not follow a queue as it builds. */
  memoryMs: 60_000,
} as const

export const CALL_WEIGHT = {
  /** A caller of this level has had about fifteen requests in the last few seconds, which is more than a person makes. */
  heavyLevel: 4,
  /** The weight rests on about this many pairs of answers. Ten are the fewest that can show a difference. */
  pairs: 30,
  /** Calls that differ by more are not weighed. The light callers' answers may all have been cache hits. */
  max: 20,
} as const

export const PACING = {
  /** Before anything is known. A few dozen calls are a short queue for a small service. */
  firstLimit: 32,
  /** In flight may triple each latency, so a surge that the service cannot take queues there for three at most. */
  gain: 3,
  /** Throughput that has been reached is remembered for about this long, so that a job that runs every few minutes is not paced each time. */
  memoryMs: 300_000,
  /** What is usual for a route is its average over about this long, which a surge has no time to move. */
  usualMemoryMs: 2000,
  /** Covers chance bursts at low concurrency. */
  spareSlots: 8,
  /** Pacing counts a call as at least this long, because queues of a few milliseconds harm nobody. */
  minLatencyMs: 15,
  /** After this many latencies at the limit, a queue would have made most calls late. */
  stepLatencies: 2.5,
  /** The length of a step when no higher class is there to protect. */
  minStepMs: 200,
  /** A limit that has not grown for this many steps has met a queue, even if no call is late. */
  failedSteps: 3,
  /** Calls are on time while at most this share of them is late. */
  lateShare: 0.2,
  /** Throughput under this share of the usual is a pause or a change of latency, until latency is seen to rise. */
  silentShare: 0.15,
  /** Until a queue is confirmed, a route keeps this many times its usual calls in flight, even past the limit. */
  reserve: 1.5,
} as const

export const LIMIT = {
  /** Times the estimated workers: enough that no worker waits for the gateway, even if the estimate is a third low. */
  gain: 1.5,
  /** The gain falls as far as this while calls time out in the service's queue. */
  minGain: 1.1,
  /** Latency under this multiple of the baseline shows no queue. */
  inflated: 1.2,
  /** Latency over this multiple is more than any limit leaves queueing, so the service itself may have changed. */
  slowdown: 2.3,
  /** Estimates that differ by less than this factor agree. */
  agreement: 1.3,
  /** A measurement takes this many calls, and more with the spread of latency, for an error of about a tenth. */
  calls: 16,
  callsPerVariance: 100,
  /** A limit that holds nothing back is dropped after this long. */
  memoryMs: 60_000,
  /** Load has passed after this long with no request, or none held back. Load that comes once a second leaves shorter gaps. */
  idleMs: 2000,
  /** This many clients giving up with no answer between is a stall, and this many 503s are worth a probe. */
  failures: 8,
  /** The gain recovers by this much with each measurement, so that few calls time out to test it. */
  gainStep: 0.003,
  /** A limit has room to spare when under this part of its margin is queueing. */
  roomyShare: 0.45,
  /** Throughput shows capacity only if demand pressed on the limit for this share of the time. */
  throttledShare: 0.7,
  /** A stalled service gets this many calls at a time, and each keeps its slot for this share of the silence so far. */
  stalledSlots: 2,
  stalledShare: 0.15,
  /** A stall within this long of the last, plus ten latencies, comes from the limit that followed it. */
  relapseMs: 5000,
  /** A route that has never answered, and that a stall of this length does not help, is not waiting in a queue. */
  stallMs: 15_000,
  /** Any service fails this share of its calls now and then. */
  rareFailures: 0.001,
  /** Under a limit a 503 keeps its slot for a while. More than this share of them would spoil the measurements. */
  faultyShare: 0.05,
  /** A usual share of 503s fades over this long and fifty latencies, or it would hide those of a later overload. */
  faultMemoryMs: 10_000,
} as const

export const SPAN = {
  /** A limit admits at least this much of the throughput. Less would leave the gateway only small, costly batches. */
  minMs: 10,
  /** Replicas whose latency differs by less than this factor are filled alike by any limit. */
  unevenness: 1.5,
  /** A trial allows this many times the latency of the slower replicas. More would time out the calls of small ones. */
  margin: 1.2,
  /** A trial must raise throughput by this factor, which is twice the error of this many measurements. */
  worthwhile: 1.1,
  windows: 4,
} as const

export const REJECTION_CAP = {
  /** The part by which the cap moves. It doubles with each raise that meets no 503, this many times at most. */
  step: 0.03,
  doublings: 4,
  /** After 503s, this many quiet measurements pass before a raise, so that few requests pay for asking. */
  restWindows: 12,
} as const

export const PROBE = {
  /** Quick calls can wait for this many slow ones by chance, in a nearly full service that keeps up. */
  chanceLatencies: 3,
  /** But long polls count as slow calls too, and many clients wait no longer than this. */
  maxChanceMs: 1000,
  /** A probe cuts to this part of the estimated workers, where nothing queues, */
  depth: 0.75,
  /** but never below this part of what is in flight, in case the service is slow and not full. */
  minShare: 0.3,
  /** The same once capacity is known, when less of what is in flight can be a queue. */
  minKnownShare: 0.5,
  /** A probe gives up waiting for its calls after this many latencies, each counted as a tenth of a second at least. */
  maxLatencies: 100,
  /** While a first cut drains, a call goes out after this long with none, or a latency. Most drains end sooner. */
  maxGapMs: 500,
  /** Each further cut, while latency keeps falling. A smaller step would be lost in the noise. */
  descent: 0.65,
  /** Calls this many times slower show no queue if their spread has shrunk by less. A queue would shrink it sixteenfold. */
  stretch: 4,
  /** A probe cuts deeper if this share of calls is lost. A service that has only turned slow can lose fewer at any cut. */
  collapsedShare: 0.65,
  /** A limit that no probe has just measured is probed this soon. */
  firstRestMs: 2500,
  /** A probe waits this many latencies for rare slow calls. The quick ones then speak for them. */
  slowCallLatencies: 4,
  /** A first probe holds back a service that may be well, so once it has lasted that long it takes only this many calls. */
  hastyCalls: 24,
  /** A probe that has filled each of its slots this often has held the service back for long enough. */
  rounds: 4,
  /** The rest between probes, in probe lengths. It doubles while they agree, until they take 3% of the time. */
  firstRest: 4,
  longestRest: 32,
} as const

export const GROUPING = {
  /** Log odds that settle whether a route is behind a queue. They are low, since one that is not is refused meanwhile. */
  releaseEvidence: 5,
  /** The most that one measurement counts for, since it may be a fluke however clear it looks. */
  spanEvidence: 3.5,
  /** With this much against it, a path is no longer judged together with those that have few calls. */
  behindEvidence: 2,
  /** A baseline can be off by this factor for long, however many calls show it, which hides a short delay in slow calls. */
  drift: 1.1,
  /** Evidence counts for this many times less, at most, where a prompt route is unlikely. */
  maxDoubt: 2,
  /** A shorter delay is lost in the noise of a busy machine. */
  minDelayMs: 10,
  /** One call in fifty may be of a route that is being shed, to learn whether it is behind the bottleneck at all. */
  scoutShare: 0.02,
  /** Its rest between such calls grows to this, or to ten latencies, so that a route which is behind it takes next to nothing. */
  maxScoutGapMs: 5000,
  /** A route this many times slower than the typical quicker call, and at least this slow, may be a long poll. */
  longFactor: 10,
  minLongMs: 500,
  /** Calls in flight that grow by less than this share in a tick have levelled off. */
  levelGrowth: 0.02,
  /** Quick routes are blamed for a delay that a limit does not explain once it has lasted this long. A pause delays all. */
  lastingMs: 500,
  /** Routes that were set apart are put together again after this long with no trouble. */
  calmMs: 5000,
  /** Keeps the fleet's messages small. Past it, routes stay together. */
  maxBottlenecks: 16,
} as const

export const ALLOWANCE = {
  /** Of a limit. It is less than the margin, so the routes that do queue still fill their workers. */
  share: 0.25,
  /** It is given or withdrawn for at least this many measurements, so that a quarter of the work stands out from chance. */
  measurements: 2,
  /** It is withdrawn once its calls have used this part of one measurement's work, so rarely if it is used little. */
  cost: 0.4,
  /** If its routes use this share of the others' workers even without it, it only puts their low classes first. */
  uselessShare: 0.5,
  /** A busy machine moves throughput by this share from one turn to the next, however many calls show it. */
  wobble: 0.03,
} as const

export const QUEUE = {
  /** Bounds the memory of one class's waiting requests. */
  maxWaiting: 10_000,
  /** What a queue has shown of its callers and routes holds for this long. */
  memoryMs: 5000,
  /** A queue that has not grown for this long, or for a quarter of its oldest wait, holds a burst. */
  growthMs: 500,
  /** While a class is shed, it queues for half a latency and at least this long: enough to fill each free slot. */
  shortWaitMs: 100,
  /** A class is losing once it loses this share of what it is given. */
  lostShare: 0.02,
  /** Usage is tracked for this long after the limit last held a request back. Before that it would be wasted work. */
  contendedMs: 5000,
} as const

export const OVERDUE = {
  /** A request is overdue once it has waited this many times as long as it would have with no gateway, */
  backlogs: 2,
  /** and at least this long, so that the order holds in every short queue. */
  minMs: 1000,
  /** Passing a class may multiply its standing wait by this, as it does when clients that wait give up half of their slots. */
  gain: 2,
  /** A class's wait counts as standing at this rate, so the queue that a probe leaves has mostly drained before it does. */
  standingGrowth: 0.2,
  /** Callers this many levels apart differ about twofold in usage, or by a few requests, which may be chance. */
  levels: 2,
} as const

export const FAIRNESS = {
  /** Heavy callers call often, so they are the ones that stay. */
  maxCallers: 10_000,
  /** A flood stands out within a second, and is forgiven within half a minute. */
  halfLifeMs: 5000,
  /** Differences of a few requests are chance. */
  equalRequests: 8,
  /** A refused request counts for this part of its work, so a flood stands out even while it is given little. */
  refusedShare: 0.25,
  /** The unit of usage is the mean of this many requests. If it moved faster, levels set a moment apart would not compare. */
  meanWorkCharges: 1000,
  /** A visit goes first for this many requests or this long, so that regulars cannot lock newcomers out. */
  visitRequests: 30,
  visitMs: 60_000,
  /** A caller who returns after this long starts a new visit. */
  visitGapMs: 30_000,
} as const

export const REPLICAS = {
  /** This many failures that a sibling would not have had eject a replica. */
  strikes: 5,
  /** A failure is no strike once the best sibling fails this share of the same calls, and a success takes back this much. */
  sharedFailures: 0.1,
  forgiveness: 0.25,
  /** While requests wait for slots, a success takes back a whole strike: a replica that mostly works is needed. */
  crowdedForgiveness: 1,
  /** Strikes eject only beside a sibling with this many successes in a row. When all begin to fail, none has them. */
  soundStreak: 20,
  /** One unanswered call is chance, and this many in a row are not. */
  silentCalls: 3,
  /** A replica is also ejected for latency this many times the usual. Unequal replicas differ by less, and get fewer calls instead. */
  slowness: 5,
  /** A slower replica's queue is the first to time out, so for a critical call its weight is raised to this power. */
  criticalPower: 4,
  /** Each call moves a replica's averages this far, so they rest on about twenty. */
  step: 0.05,
  /** An ejected replica gets one call after this rest, which doubles with each that it fails. */
  firstRestMs: 500,
  maxRestMs: 5000,
  /** A trial that fails costs a request, so the rest also lasts this many calls for each of its seconds. */
  restCallsPerSecond: 40,
  /** A critical call is a trial only after this many in a row, since in a slow service the others come seconds apart. */
  criticalRun: 20,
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
  /** Each measurement corrects this part of what the gateways have borrowed, so a drain after a cut counts for little. */
  borrowStep: 0.1,
  /** At most this part of a limit is kept back for that. Where shares are a slot or two, more would leave workers idle. */
  maxBorrowed: 0.12,
  /** Without Redis, the gain of each class. All gateways see one queue, so low classes give way to high ones elsewhere. */
  partitionGains: [2.9, 2.7, 1.7, 1.15],
} as const

export const EVENT_LOOP = {
  /** Requests are waiting once every turn for `windowMs` has taken this long. One pause does not count. */
  longTurnMs: 50,
  windowMs: 100,
  /** Fewer arrivals than this in a turn may be clients that each wait for their answer, and so cannot build a backlog. */
  crowd: 1024,
  /** Turns this long are an overload whatever their arrivals, and only then are critical requests shed. */
  criticalTurnMs: 200,
  /** A long turn with fewer arrivals than this shows a starved process, which shedding would not help. */
  minWaiting: 16,
  /** While shedding, turns are held at this part of the length that started it. A request needs three of them. */
  aim: 0.6,
  /** A request's work is spread over those turns, so a budget corrects only this part of its error in each. */
  damping: 0.2,
  /** A turn with unusually many arrivals admits bulk up to this many budgets, and each higher class this many times more. */
  overshoot: 1.5,
  /** A budget that has refused nothing for this long is dropped. */
  memoryMs: 1000,
  /** Critical requests are never cut below this share of arrivals. By then refusing is the work. */
  minCriticalAdmitted: 0.15,
} as const
