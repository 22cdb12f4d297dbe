# yaml-language-server: $schema=../policy.schema.json
# An OpenAI-style API: requests and tokens for each organisation and model. Tokens are reserved on entry, and then
# corrected to the usage that the answer reports, or to an estimate if it reports none. Errors use no tokens.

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

endpoints: # holdSlot: a streamed answer is work until it ends
  - { match: POST /v1/chat/completions, holdSlot: true }
  - { match: POST /v1/completions, holdSlot: true }
  - { match: POST /v1/responses, holdSlot: true }
  - { match: POST /v1/batches, priority: bulk }

x-each-model: &each-model
  match: [POST /v1/chat/completions, POST /v1/completions, POST /v1/responses, POST /v1/embeddings]
  per: [org, body.model]

limits:
  requests:
    <<: *each-model
    rate: { build: 1000/min, scale: 4000/min }
  input-tokens:
    <<: *each-model
    rate: { build: 2M/min, scale: 8M/min }
    cost: { reserve: 1000, actual: tokens.input }
  output-tokens:
    <<: *each-model
    rate: { build: 400k/min, scale: 1.6M/min }
    cost: { reserve: 500, actual: tokens.output }
  large-models: # one count for the whole family, so that a dated name such as large-2030-01 earns no more
    <<: *each-model
    when: { body.model: large* }
    per: org
    rate: { build: 200k/min, scale: 2M/min }
    cost: { reserve: 1500, actual: tokens }
  monthly-tokens: # all models together
    <<: *each-model
    per: org
    rate: { build: 500M/month }
    algorithm: fixed-window # calendar months, in UTC
    cost: { reserve: 1500, actual: tokens }
