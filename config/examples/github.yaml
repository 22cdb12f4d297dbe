# yaml-language-server: $schema=../policy.schema.json
# The rules that GitHub has published for its REST API. The figures are theirs, and they change.

upstream: ${UPSTREAM_URL:-http://127.0.0.1:3000}
redis: ${REDIS_URL:-}

callers:
  - jwt:
      jwks: ${JWKS:-https://login.example.com/jwks.json}
      issuer: https://login.example.com/
      audience: api
      tier: plan

x-hourly: &hourly
  algorithm: fixed-window
  align: caller
  except: /search/** # search has its own pool
  count: { except: [304] } # a conditional request that finds no change is free

defaultTier: user
tiers:
  anonymous: { <<: *hourly, rate: 60/h }
  user: { <<: *hourly, rate: 5000/h }
  enterprise: { <<: *hourly, rate: 15000/h }

endpoints: # `per: endpoint` below counts each of these patterns apart
  - match: GET /search/{kind}
  - match: GET /user
  - match: /repos/{owner}/{repo}
  - match: /repos/{owner}/{repo}/issues
  - match: /repos/{owner}/{repo}/issues/{number}/comments
  - match: /repos/{owner}/{repo}/pulls

x-content: &content
  - POST /repos/{owner}/{repo}/issues
  - POST /repos/{owner}/{repo}/issues/{number}/comments
  - POST /repos/{owner}/{repo}/pulls

limits:
  search:
    match: /search/**
    rate: { anonymous: 10/min, default: 30/min }
    algorithm: fixed-window
    align: caller
  concurrent: { concurrent: 100 }
  points: { per: [caller, endpoint], rate: 900/min, cost: { GET: 1, OPTIONS: 1, default: 5 } }
  content-minute: { match: *content, rate: 80/min, algorithm: sliding-window }
  content-hour: { match: *content, rate: 500/h, algorithm: sliding-window }
  server-time: { rate: 90/min, cost: { reserve: 0, actual: seconds } }
