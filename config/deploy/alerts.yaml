# Prometheus alert rules. Each has an entry under its name in docs/operations.md.
# A fleet is one scrape job in one namespace, since Kubernetes' usual scrape settings put every pod in the same job.
groups:
  - name: spillway
    rules:
      - alert: SpillwayCriticalShed
        expr: |
          sum by (job, namespace, upstream) (rate(spillway_requests_total{priority="critical", outcome="shed"}[2m]))
            / sum by (job, namespace, upstream) (rate(spillway_requests_total{priority="critical"}[2m])) > 0.001
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "{{ $value | humanizePercentage }} of critical requests to {{ $labels.upstream }} are being shed"

      - alert: SpillwayInteractiveShed
        expr: |
          sum by (job, namespace, upstream) (rate(spillway_requests_total{priority="interactive", outcome="shed"}[2m]))
            / sum by (job, namespace, upstream) (rate(spillway_requests_total{priority="interactive"}[2m])) > 0.05
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $value | humanizePercentage }} of interactive requests to {{ $labels.upstream }} are being shed"

      - alert: SpillwayUpstreamFailing
        expr: |
          sum by (job, namespace, upstream) (rate(spillway_requests_total{outcome=~"upstream_error|unreachable|timeout"}[2m]))
            / sum by (job, namespace, upstream) (rate(spillway_requests_total{outcome=~"served|upstream_error|unreachable|timeout"}[2m]))
            > 0.05
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests forwarded to {{ $labels.upstream }} fail"

      # A broken checkout can be a small share of all requests.
      - alert: SpillwayCriticalFailing
        expr: |
          sum by (job, namespace, upstream) (rate(spillway_requests_total{priority="critical", outcome=~"upstream_error|unreachable|timeout"}[2m]))
            / sum by (job, namespace, upstream) (rate(spillway_requests_total{priority="critical", outcome=~"served|upstream_error|unreachable|timeout"}[2m]))
            > 0.05
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $value | humanizePercentage }} of critical requests forwarded to {{ $labels.upstream }} fail"

      # When clients leave before the upstream's timeout, a hang fails nothing and sheds nothing.
      - alert: SpillwayUpstreamHanging
        expr: |
          sum by (job, namespace, upstream) (rate(spillway_requests_total{priority="critical", outcome="abandoned"}[2m]))
            / sum by (job, namespace, upstream) (rate(spillway_requests_total{priority="critical", outcome=~"served|upstream_error|unreachable|timeout|abandoned"}[2m]))
            > 0.2
          or sum by (job, namespace, upstream) (rate(spillway_requests_total{priority="interactive", outcome="abandoned"}[2m]))
            / sum by (job, namespace, upstream) (rate(spillway_requests_total{priority="interactive", outcome=~"served|upstream_error|unreachable|timeout|abandoned"}[2m]))
            > 0.5
          or sum by (job, namespace, upstream) (rate(spillway_requests_total{outcome="abandoned"}[2m]))
            / sum by (job, namespace, upstream) (rate(spillway_requests_total{outcome=~"served|upstream_error|unreachable|timeout|abandoned"}[2m]))
            > 0.9
        for: 3m
        labels: { severity: page }
        annotations:
          summary: "Clients give up before {{ $labels.upstream }} answers"

      - alert: SpillwayGatewaySaturated
        expr: sum by (job, namespace, instance) (rate(spillway_shed_total{cause="gateway"}[2m])) > 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} is shedding because its own CPU is full"

      # `absent` alone is silent while another fleet lives, so this remembers each fleet of the last day.
      - alert: SpillwayNoGatewayReady
        expr: |
          (group by (job, namespace) (last_over_time(spillway_ready[1d])) unless on (job, namespace) spillway_ready == 1)
            or absent(last_over_time(spillway_ready[1d]))
        for: 2m
        labels: { severity: page }
        annotations:
          summary: No gateway is ready for traffic

      # The second clause catches a Redis that comes and goes between scrapes.
      - alert: SpillwayRedisFallback
        expr: |
          count by (job, namespace) (spillway_redis_fallback == 1 or increase(spillway_redis_outages_total[2m]) > 0)
        for: 3m
        labels: { severity: page }
        annotations:
          summary: "Gateways that count quotas without Redis: {{ $value }}"

      - alert: SpillwayRedisDataLost
        expr: max by (job, namespace) (increase(spillway_redis_data_losses_total[15m])) > 0
        labels: { severity: ticket }
        annotations:
          summary: Redis lost its data, and only the long quotas that gateways knew were put back

      - alert: SpillwayReloadFailed
        expr: spillway_policy_last_reload_successful == 0
        for: 2m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} rejected its policy file and cannot restart until that is fixed"

      - alert: SpillwayPolicyMismatch
        expr: count by (job, namespace) (count by (job, namespace, digest) (spillway_policy_info)) > 1
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "The gateways run {{ $value }} different policies"

      - alert: SpillwayReplicaDown
        expr: min by (job, namespace, upstream, replica) (avg_over_time(spillway_replica_up[2m])) < 0.5
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "Replica {{ $labels.replica }} of {{ $labels.upstream }} is ejected as unreachable, failing, silent or slow"

      - alert: SpillwayEndpointFailing
        expr: max by (job, namespace, upstream) (spillway_failing_endpoints) > 0
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "Endpoints of {{ $labels.upstream }} that fail every request: {{ $value }}"

      - alert: SpillwayKeyListStale
        expr: spillway_key_list_stale == 1
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} cannot renew a key list, so revoked keys still work and new ones do not"

      - alert: SpillwayAccessLogDropped
        expr: increase(spillway_access_log_dropped_total[15m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} dropped lines of its access log"
