# Prometheus alert rules. Each has an entry under its name in docs/operations.md.
# They take one scrape job to be one fleet.
groups:
  - name: spillway
    rules:
      - alert: SpillwayCriticalShed
        expr: |
          sum by (job, upstream) (rate(spillway_requests_total{priority="critical", outcome="shed"}[2m]))
            / sum by (job, upstream) (rate(spillway_requests_total{priority="critical"}[2m])) > 0.001
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "{{ $value | humanizePercentage }} of critical requests to {{ $labels.upstream }} are being shed"

      - alert: SpillwayInteractiveShed
        expr: |
          sum by (job, upstream) (rate(spillway_requests_total{priority="interactive", outcome="shed"}[2m]))
            / sum by (job, upstream) (rate(spillway_requests_total{priority="interactive"}[2m])) > 0.05
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $value | humanizePercentage }} of interactive requests to {{ $labels.upstream }} are being shed"

      - alert: SpillwayUpstreamFailing
        expr: |
          sum by (job, upstream) (rate(spillway_requests_total{outcome=~"upstream_error|unreachable|timeout"}[2m]))
            / sum by (job, upstream) (rate(spillway_requests_total{outcome=~"served|upstream_error|unreachable|timeout"}[2m]))
            > 0.05
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests forwarded to {{ $labels.upstream }} fail"

      - alert: SpillwayGatewaySaturated
        expr: sum by (job, instance) (rate(spillway_shed_total{cause="gateway"}[2m])) > 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} is shedding because its own CPU is full"

      - alert: SpillwayNoGatewayReady
        expr: max by (job) (spillway_ready) == 0 or absent(spillway_ready)
        for: 2m
        labels: { severity: page }
        annotations:
          summary: No gateway is ready for traffic

      # The second clause catches a Redis that comes and goes between scrapes.
      - alert: SpillwayRedisFallback
        expr: |
          count by (job) (spillway_redis_fallback == 1 or increase(spillway_redis_outages_total[2m]) > 0)
        for: 3m
        labels: { severity: page }
        annotations:
          summary: "Gateways that count quotas without Redis: {{ $value }}"

      - alert: SpillwayRedisDataLost
        expr: max by (job) (increase(spillway_redis_data_losses_total[15m])) > 0
        labels: { severity: ticket }
        annotations:
          summary: Redis lost its data, so every quota started full again

      - alert: SpillwayReloadFailed
        expr: spillway_policy_last_reload_successful == 0
        for: 2m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} rejected its policy file and cannot restart until that is fixed"

      - alert: SpillwayPolicyMismatch
        expr: count by (job) (count by (job, digest) (spillway_policy_info)) > 1
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "The gateways run {{ $value }} different policies"

      - alert: SpillwayReplicaDown
        expr: min by (job, upstream, replica) (avg_over_time(spillway_replica_up[2m])) < 0.5
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "Replica {{ $labels.replica }} of {{ $labels.upstream }} is ejected as unreachable, failing, silent or slow"
