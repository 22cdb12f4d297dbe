# yaml-language-server: $schema=../policy.schema.json
# A login form that answers a wrong password with 200 and the form again, and a right one with a redirect.
# For WordPress, match POST /wp-login.php and count per body.log.

upstream: ${UPSTREAM_URL:-http://127.0.0.1:3000}
redis: ${REDIS_URL:-}

# Behind a load balancer, list it here. Otherwise all of its clients are one network, and are banned together.
trustedProxies: []

endpoints:
  - { match: POST /login, priority: critical }

limits:
  # Many addresses guessing at one account. It has no ban, or a stranger could lock anyone out for an hour.
  account:
    match: POST /login
    per: body.username
    rate: 5/15min
    count: [200] # only failures count

  # One network guessing at many accounts. `spillway reset 203.0.113.0/24` lifts its ban.
  network:
    match: POST /login
    per: ip
    prefix: { v4: 24, v6: 48 }
    rate: 20/15min
    count: [200]
    ban: 1h

overrides:
  ip:198.51.100.0/24: { network: { rate: unlimited } } # the office
