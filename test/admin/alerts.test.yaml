# Run by promtool from deploy.test.ts.
rule_files: [../../config/deploy/alerts.yaml]
tests:
  - name: a healthy fleet that sheds only bulk raises nothing
    interval: 1m
    input_series:
      - {
          series: 'spillway_requests_total{job="j",upstream="u",priority="critical",outcome="served"}',
          values: 0+600x20,
        }
      - { series: 'spillway_requests_total{job="j",upstream="u",priority="critical",outcome="shed"}', values: 0+0x20 }
      - {
          series: 'spillway_requests_total{job="j",upstream="u",priority="critical",outcome="timeout"}',
          values: 0+1x20,
        }
      - { series: 'spillway_requests_total{job="j",upstream="u",priority="bulk",outcome="shed"}', values: 0+9000x20 }
      - { series: 'spillway_shed_total{job="j",instance="a",cause="upstream"}', values: 0+9000x20 }
      - { series: 'spillway_shed_total{job="j",instance="a",cause="gateway"}', values: 0+0x20 }
      - { series: 'spillway_ready{job="j",instance="a"}', values: 1+0x20 }
      - { series: 'spillway_ready{job="j",instance="b"}', values: 0+0x20 }
      - { series: 'spillway_redis_fallback{job="j",instance="a"}', values: 0+0x5 1 0+0x13 }
      - { series: 'spillway_redis_outages_total{job="j",instance="a"}', values: 0+0x5 1+0x14 }
      - { series: 'spillway_policy_last_reload_successful{job="j",instance="a"}', values: 1+0x5 0 1+0x13 }
      - { series: 'spillway_policy_info{job="j",instance="a",digest="new"}', values: 1+0x20 }
      - { series: 'spillway_policy_info{job="j",instance="b",digest="old"}', values: 1+0x3 stale }
      - { series: 'spillway_replica_up{job="j",upstream="u",replica="r"}', values: 1+0x5 0 1+0x13 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[20m])', eval_time: 20m, exp_samples: [] }

  - name: shedding and failing
    interval: 1m
    input_series:
      - {
          series: 'spillway_requests_total{job="j",upstream="u",priority="critical",outcome="served"}',
          values: 0+99x10,
        }
      - { series: 'spillway_requests_total{job="j",upstream="u",priority="critical",outcome="shed"}', values: 0+1x10 }
      - {
          series: 'spillway_requests_total{job="j",upstream="u",priority="interactive",outcome="timeout"}',
          values: 0+33x10,
        }
      - {
          series: 'spillway_requests_total{job="j",upstream="u",priority="interactive",outcome="shed"}',
          values: 0+33x10,
        }
      - { series: 'spillway_shed_total{job="j",instance="a",cause="gateway"}', values: 0+5x10 }
    alert_rule_test:
      - alertname: SpillwayCriticalShed
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: page, job: j, upstream: u }
            exp_annotations: { summary: 1% of critical requests to u are being shed }
      - alertname: SpillwayInteractiveShed
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: page, job: j, upstream: u }
            exp_annotations: { summary: 50% of interactive requests to u are being shed }
      - alertname: SpillwayUpstreamFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: page, job: j, upstream: u }
            exp_annotations: { summary: 25% of requests forwarded to u fail }
      - alertname: SpillwayGatewaySaturated
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: page, job: j, instance: a }
            exp_annotations: { summary: a is shedding because its own CPU is full }

  - name: checkouts fail or hang among many quick requests, and bulk clients that give up raise nothing
    interval: 1m
    input_series:
      - series: 'spillway_requests_total{job="j",upstream="fails",priority="critical",outcome="upstream_error"}'
        values: 0+5x10
      - series: 'spillway_requests_total{job="j",upstream="fails",priority="interactive",outcome="served"}'
        values: 0+900x10
      - series: 'spillway_requests_total{job="j",upstream="hangs",priority="critical",outcome="abandoned"}'
        values: 0+5x10
      - series: 'spillway_requests_total{job="j",upstream="hangs",priority="interactive",outcome="served"}'
        values: 0+900x10
      - series: 'spillway_requests_total{job="j",upstream="pages",priority="interactive",outcome="abandoned"}'
        values: 0+60x10
      - series: 'spillway_requests_total{job="j",upstream="pages",priority="interactive",outcome="served"}'
        values: 0+40x10
      - series: 'spillway_requests_total{job="j",upstream="jobs",priority="bulk",outcome="abandoned"}'
        values: 0+60x10
      - series: 'spillway_requests_total{job="j",upstream="busy",priority="bulk",outcome="abandoned"}'
        values: 0+60x10
      - series: 'spillway_requests_total{job="j",upstream="busy",priority="interactive",outcome="served"}'
        values: 0+40x10
    alert_rule_test:
      - { alertname: SpillwayUpstreamFailing, eval_time: 8m, exp_alerts: [] }
      - alertname: SpillwayCriticalFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: page, job: j, upstream: fails }
            exp_annotations: { summary: 100% of critical requests forwarded to fails fail }
      - alertname: SpillwayUpstreamHanging
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: page, job: j, upstream: hangs }
            exp_annotations: { summary: Clients give up before hangs answers }
          - exp_labels: { severity: page, job: j, upstream: pages }
            exp_annotations: { summary: Clients give up before pages answers }
          - exp_labels: { severity: page, job: j, upstream: jobs }
            exp_annotations: { summary: Clients give up before jobs answers }

  - name: one gateway has lost Redis and another keeps losing it between scrapes
    interval: 1m
    input_series:
      - { series: 'spillway_redis_fallback{job="j",instance="a"}', values: 1+0x10 }
      - { series: 'spillway_redis_fallback{job="j",instance="b"}', values: 0+0x10 }
      - { series: 'spillway_redis_outages_total{job="j",instance="b"}', values: 0+2x10 }
    alert_rule_test:
      - alertname: SpillwayRedisFallback
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: page, job: j }
            exp_annotations: { summary: "Gateways that count quotas without Redis: 2" }

  - name: Redis restarts empty
    interval: 1m
    input_series:
      - { series: 'spillway_redis_data_losses_total{job="j",instance="a"}', values: 0+0x4 1+0x20 }
    alert_rule_test:
      - alertname: SpillwayRedisDataLost
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: ticket, job: j }
            exp_annotations:
              { summary: "Redis lost its data, and only the long quotas that gateways knew were put back" }
      - { alertname: SpillwayRedisDataLost, eval_time: 22m, exp_alerts: [] }

  - name: a bad policy leaves one gateway behind
    interval: 1m
    input_series:
      - { series: 'spillway_policy_last_reload_successful{job="j",instance="b"}', values: 0+0x15 }
      - { series: 'spillway_policy_info{job="j",instance="a",digest="new"}', values: 1+0x15 }
      - { series: 'spillway_policy_info{job="j",instance="b",digest="old"}', values: 1+0x15 }
    alert_rule_test:
      - alertname: SpillwayReloadFailed
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: ticket, job: j, instance: b }
            exp_annotations: { summary: b rejected its policy file and cannot restart until that is fixed }
      - alertname: SpillwayPolicyMismatch
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: ticket, job: j }
            exp_annotations: { summary: The gateways run 2 different policies }

  - name: a replica is down, and the gateways are unready and then gone
    interval: 1m
    input_series:
      - { series: 'spillway_replica_up{job="j",upstream="u",replica="r"}', values: 0+0x10 }
      - { series: 'spillway_ready{job="j",instance="a"}', values: 0+0x4 stale }
    alert_rule_test:
      - alertname: SpillwayReplicaDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: ticket, job: j, upstream: u, replica: r }
            exp_annotations: { summary: "Replica r of u is ejected as unreachable, failing, silent or slow" }
      - alertname: SpillwayNoGatewayReady
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: page, job: j }
            exp_annotations: { summary: No gateway is ready for traffic }
      - alertname: SpillwayNoGatewayReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: page, job: j }
            exp_annotations: { summary: No gateway is ready for traffic }

  - name: no gateway has ever been scraped
    alert_rule_test:
      - alertname: SpillwayNoGatewayReady
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: No gateway is ready for traffic }

  - name: one fleet vanishes beside another, whose gateways are replaced
    interval: 1m
    input_series:
      - { series: 'spillway_ready{job="gone",instance="a"}', values: 1+0x4 stale }
      - { series: 'spillway_ready{job="j",instance="old"}', values: 1+0x4 stale }
      - { series: 'spillway_ready{job="j",instance="new"}', values: _x4 1+0x120 }
    alert_rule_test:
      - alertname: SpillwayNoGatewayReady
        eval_time: 8m
        exp_alerts: &gone
          - exp_labels: { severity: page, job: gone }
            exp_annotations: { summary: No gateway is ready for traffic }
      - { alertname: SpillwayNoGatewayReady, eval_time: 2h, exp_alerts: *gone }

  - name: fleets that share a job neither hide nor raise each other's alerts
    interval: 1m
    input_series:
      - { series: 'spillway_ready{job="pods",namespace="gone"}', values: 1+0x4 stale }
      - { series: 'spillway_ready{job="pods",namespace="small"}', values: 1+0x15 }
      - { series: 'spillway_ready{job="pods",namespace="large"}', values: 1+0x15 }
      - { series: 'spillway_policy_info{job="pods",namespace="small",digest="one"}', values: 1+0x15 }
      - { series: 'spillway_policy_info{job="pods",namespace="large",digest="two"}', values: 1+0x15 }
      - {
          series: 'spillway_requests_total{job="pods",namespace="small",upstream="u",outcome="timeout"}',
          values: 0+9x15,
        }
      - {
          series: 'spillway_requests_total{job="pods",namespace="large",upstream="u",outcome="served"}',
          values: 0+900x15,
        }
    alert_rule_test:
      - alertname: SpillwayNoGatewayReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: page, job: pods, namespace: gone }
            exp_annotations: { summary: No gateway is ready for traffic }
      - alertname: SpillwayUpstreamFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: page, job: pods, namespace: small, upstream: u }
            exp_annotations: { summary: 100% of requests forwarded to u fail }
      - { alertname: SpillwayPolicyMismatch, eval_time: 15m, exp_alerts: [] }

  - name: a key list that stays stale and an access log that loses lines, beside a brief failure and an old loss
    interval: 1m
    input_series:
      - { series: 'spillway_key_list_stale{job="j",instance="a"}', values: 0+0x5 1+0x14 }
      - { series: 'spillway_key_list_stale{job="j",instance="b"}', values: 0+0x15 1+0x4 }
      - { series: 'spillway_access_log_dropped_total{job="j",instance="a"}', values: 0+0x15 40+0x4 }
      - { series: 'spillway_access_log_dropped_total{job="j",instance="b"}', values: 0 40+0x19 }
    alert_rule_test:
      - alertname: SpillwayKeyListStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: ticket, job: j, instance: a }
            exp_annotations: { summary: "a cannot renew a key list, so revoked keys still work and new ones do not" }
      - alertname: SpillwayAccessLogDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: ticket, job: j, instance: a }
            exp_annotations: { summary: a dropped lines of its access log }

  - name: an endpoint that keeps failing on one gateway, beside one that soon recovers
    interval: 1m
    input_series:
      - { series: 'spillway_failing_endpoints{job="j",instance="a",upstream="u"}', values: 1+0x12 }
      - { series: 'spillway_failing_endpoints{job="j",instance="b",upstream="u"}', values: 0+0x12 }
      - { series: 'spillway_failing_endpoints{job="j",instance="a",upstream="v"}', values: 0+0x8 1+0x3 }
    alert_rule_test:
      - alertname: SpillwayEndpointFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: ticket, job: j, upstream: u }
            exp_annotations: { summary: "Endpoints of u that fail every request: 1" }
