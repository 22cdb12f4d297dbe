import { randomUUID } from 'node:crypto'
import { oneLine } from './file-error.ts'
import { type ProposedEndpoint, proposeEndpoints } from './openapi/endpoints.ts'
import type { Api } from './openapi/operations.ts'

const DEFAULT_UPSTREAM = `\${UPSTREAM_URL:-http://127.0.0.1:3000}`
const TOKENS_A_MINUTE = 600
/** An allowance grows until it holds this many of the dearest request. */
const DEAREST_A_MINUTE = 10

const EXAMPLE_ENDPOINTS = [
  '  # - { match: GET /healthz, exempt: true }',
  '  # - { match: POST /checkout, priority: critical }',
  '  # - { match: GET /search, priority: interactive, cost: 20 }',
  '  # - { match: "GET /users/{id}/feed", priority: background }',
  '  # - { match: /reports/**, priority: bulk, cost: 50 }',
]

/** A policy that is safe to deploy unread: its one quota is in shadow, so it refuses nobody below capacity. */
export function startingPolicy(
  upstream: string | undefined,
  api: Api | undefined,
  warn: (text: string) => void,
): string {
  const endpoints = api ? proposeEndpoints(api.operations, warn) : []
  const dearest = endpoints.reduce((most, { cost }): number => Math.max(most, cost), 0)
  const rate = Math.max(TOKENS_A_MINUTE, Math.ceil(dearest * DEAREST_A_MINUTE))
  const title = oneLine(api?.title.slice(0, 80) ?? '')
  return `# A Spillway policy${title && ` for ${title}`}. After each edit: spillway check FILE

upstream: ${upstream === undefined ? DEFAULT_UPSTREAM : quoted(upstream)}

redis:
  url: \${REDIS_URL:-} # empty: count in this process
  prefix: spillway-${randomUUID().slice(-12)} # gateways with the same Redis and prefix share their quotas

# Behind a load balancer, list it here, or every anonymous caller counts as its one address.
# trustedProxies: [10.0.0.0/8]

# A request that no source names is in tier anonymous, counted by address.
# callers:
#   - apiKey:
#       header: ${api?.keyHeader ?? 'x-api-key'}
#       keys:
#         - { id: acme, tier: paid, key: "\${ACME_KEY}" }

# Tokens for each caller; a request spends its endpoint's cost.
# A shadow limit only reports. Once it would refuse the right callers, remove shadow to enforce it.
tiers:
  anonymous: { rate: ${rate}/min, shadow: true }
  # paid: { rate: ${rate * 10}/min, shadow: true }

# Under overload bulk is shed first, then background, then interactive, and critical last.
# A request that matches no endpoint is interactive and costs 1.${api ? '\n# Classes and costs are guessed from the document, unless marked x-priority or x-cost: review each.' : ''}
endpoints:
${(api ? endpoints.map(endpointLine) : EXAMPLE_ENDPOINTS).join('\n')}
`
}

function endpointLine({ pattern, priority, cost, exempt, note }: ProposedEndpoint): string {
  const plainCost = cost.toLocaleString('en', { useGrouping: false, maximumFractionDigits: 20 })
  const terms = exempt ? 'exempt: true' : `priority: ${priority}, cost: ${plainCost}`
  return `  - { match: ${quoted(pattern.text)}, ${terms} }${note && ` # ${note}`}`
}

/** A YAML string that the policy reads back as this text, with no reference to the environment. */
function quoted(text: string): string {
  return JSON.stringify(text.replace(/\$\{/g, (opening): string => `$${opening}`))
}
