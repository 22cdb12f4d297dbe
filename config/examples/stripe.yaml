# yaml-language-server: $schema=../policy.schema.json
# The rules that Stripe has published for its API. The figures are theirs, and they change.

upstream: ${UPSTREAM_URL:-http://127.0.0.1:3000}
redis: ${REDIS_URL:-}

callers:
  - apiKey:
      header: authorization
      keys: # by digest; the defaults are placeholders that match no key
        - id: acct_1
          tier: live
          sha256: ${LIVE_KEY_SHA256:-0000000000000000000000000000000000000000000000000000000000000000}
        - id: acct_1_sandbox
          tier: sandbox
          sha256: ${SANDBOX_KEY_SHA256:-1111111111111111111111111111111111111111111111111111111111111111}

tiers:
  anonymous: { rate: 5/s, maxPriority: bulk } # not published
  sandbox: { rate: 25/s, maxPriority: bulk } # test traffic is shed first
  live: { rate: 100/s }

endpoints: # then reads, then writes, and the calls that move money last
  - priority: background
    match:
      - GET /**
      - GET /v1/customers/{id}
      - GET /v1/charges/{id}
      - GET /v1/payment_intents/{id}
      - GET /v1/invoices/{id}
      - GET /v1/balance
  - priority: interactive
    match:
      - POST /v1/customers
      - POST /v1/payment_intents/{id}
  - priority: critical
    match:
      - POST /v1/charges
      - POST /v1/payment_intents
      - POST /v1/payment_intents/{id}/confirm

limits:
  endpoint: { per: [caller, endpoint], rate: 25/s }
  payment-updates:
    match: POST /v1/payment_intents/{id}/**
    per: [caller, param.id]
    rate: 1000/h
    algorithm: sliding-window
