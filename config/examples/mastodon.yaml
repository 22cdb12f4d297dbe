# yaml-language-server: $schema=../policy.schema.json
# The rules that Mastodon has published for its API. The figures are theirs, and they change.

upstream: ${UPSTREAM_URL:-http://127.0.0.1:3000}
redis: ${REDIS_URL:-}

callers: # Mastodon's tokens are opaque, so an auth proxy in front names their user
  - header: { from: "${AUTH_PROXY:-127.0.0.1}", id: x-user-id }
trustedProxies: ["${AUTH_PROXY:-127.0.0.1}"]

x-window: &window { algorithm: fixed-window, align: clock }

defaultTier: user
tiers:
  anonymous: { <<: *window, rate: 300/5min }
  user: { <<: *window, rate: 1500/5min }

limits:
  token: { <<: *window, per: [caller, header.authorization], rate: { user: 300/5min } }
  uploads: { <<: *window, match: [POST /api/v1/media, POST /api/v2/media], rate: 30/30min }
  deletes:
    <<: *window
    match:
      - DELETE /api/v1/statuses/{id}
      - POST /api/v1/statuses/{id}/unreblog
    rate: 30/30min
  sign-ups: { <<: *window, match: POST /api/v1/accounts, per: ip, rate: 5/30min }
