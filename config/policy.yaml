# yaml-language-server: $schema=policy.schema.json
# The policy of the demo: a small shop. docs/policy.md explains every key.

upstream: ${UPSTREAM_URL:-http://127.0.0.1:3000}
redis: ${REDIS_URL:-} # empty: count in this process

callers:
  - apiKey:
      header: x-api-key
      keys: # anyone can read these defaults, so set your own before real use
        - { id: demo-free, tier: free, key: "${FREE_API_KEY:-demo-free-key}" }
        - { id: demo-paid, tier: paid, key: "${PAID_API_KEY:-demo-paid-key}" }

tiers: # tokens for each caller; a request spends its endpoint's cost
  anonymous: { rate: 120/min } # no key, or one that is not listed: counted by address
  free: { rate: 600/min }
  paid: { rate: 6000/min }

endpoints: # under overload bulk is shed first, then background, then interactive, and critical last
  - { match: GET /healthz, exempt: true }

  - { match: POST /checkout, priority: critical }
  - { match: POST /login, priority: critical }

  - { match: GET /, priority: interactive }
  - { match: "GET /products/{id}", priority: interactive }
  - { match: GET /cart, priority: interactive }
  - { match: GET /search, priority: interactive, cost: 20 }

  - { match: GET /recommendations, priority: background, cost: 2 }

  - { match: /reports/**, priority: bulk, cost: 50 }

limits: # on top of the tier's
  failed-logins: { match: POST /login, per: ip, rate: 10/min, algorithm: sliding-window, count: [401, 403] }
