# yaml-language-server: $schema=../policy.schema.json
# A shop's GraphQL API. Every call is /graphql, so root fields decide the class and the cost.

upstream: ${UPSTREAM_URL:-http://127.0.0.1:4000}
redis: ${REDIS_URL:-}

tiers:
  anonymous: { rate: 1200/min }

# Several root fields, aliases or a batch add their costs up and take the lowest class.
# A persisted query that comes without its text could be a report, and is treated as one.
endpoints:
  - match: /graphql
    when: { graphql.field: [checkout, login] }
    priority: critical
  - match: /graphql
    when: { graphql.field: search }
    cost: 10
  - match: /graphql
    when: { graphql.field: [recommendations, __schema] }
    priority: background
    cost: 5
  - match: /graphql
    when: { graphql.field: [salesReport, exportOrders] }
    priority: bulk
    cost: 50
    timeout: 2min
  - match: /graphql # every other field

limits:
  logins: # a hundred aliases of login in one request are a hundred attempts
    match: /graphql
    when: { graphql.field: login }
    per: ip
    rate: 10/min
    cost: 1
  reports:
    match: /graphql
    when: { graphql.field: [salesReport, exportOrders] }
    concurrent: 2
    maxDelay: 10s
