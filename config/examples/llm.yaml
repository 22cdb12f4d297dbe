# yaml-language-server: $schema=../policy.schema.json
# An LLM API: requests and tokens for each organisation, with usage known only from the response.

upstream: { url: "${UPSTREAM_URL:-http://127.0.0.1:3000}", timeout: 10min }
redis: ${REDIS_URL:-}

callers:
  - jwt:
      jwks: ${JWKS:-https://login.example.com/jwks.json}
      issuer: https://login.example.com/
      audience: api
      tier: tier
      org: org

defaultTier: build
tiers:
  anonymous: { rate: deny }
  build: { rate: unlimited } # the limits below are for the organisation, not the caller
  scale: { rate: unlimited }

endpoints:
  - { match: POST /v1/chat/completions, holdSlot: true }
  - { match: POST /v1/responses, holdSlot: true }
  - { match: /v1/batches/**, priority: bulk }

x-completions: &completions { match: POST /v1/**, per: org }

limits:
  requests:
    <<: *completions
    rate: { build: 1000/min, scale: 4000/min }
  input-tokens:
    <<: *completions
    rate: { build: 2M/min, scale: 8M/min }
    cost: { reserve: 1000, actual: tokens.input }
  output-tokens:
    <<: *completions
    rate: { build: 400k/min, scale: 1.6M/min }
    cost: { reserve: 500, actual: tokens.output }
  monthly-tokens:
    <<: *completions
    rate: { build: 500M/month }
    algorithm: fixed-window # calendar months, in UTC
    cost: { reserve: 1500, actual: tokens }
