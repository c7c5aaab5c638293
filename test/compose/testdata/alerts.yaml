# For `promtool test rules`. Each alert is quiet at first, and then fires.
rule_files: [../../../deploy/compose/prometheus/alerts.yaml]

tests:
  - name: unavailable segments
    interval: 1m
    input_series:
      - {series: 'braid_segments_unavailable{instance="a"}', values: 0x9 2x50}
    alert_rule_test:
      - {alertname: BraidSegmentsUnavailable, eval_time: 9m}
      - alertname: BraidSegmentsUnavailable
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "2 segments cannot be read or sealed. `braid cluster status` names the nodes to bring back."

  - name: a vnode loses its leader
    interval: 1m
    input_series:
      - {series: 'braid_membership_vnodes{instance="a"}', values: 8x60}
      - {series: 'braid_raft_leaders{instance="a"}', values: 8x9 7x50}
    alert_rule_test:
      - {alertname: BraidVnodesLeaderless, eval_time: 9m}
      - alertname: BraidVnodesLeaderless
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "1 vnodes have no leader, and their topics are unavailable. Run `braid cluster status`."

  - name: every replication node is down
    interval: 1m
    input_series:
      - {series: 'braid_membership_vnodes{instance="seed"}', values: 8x60}
      - {series: 'braid_raft_leaders{instance="a"}', values: 8x9 stale}
    alert_rule_test:
      - {alertname: BraidVnodesLeaderless, eval_time: 9m}
      - alertname: BraidVnodesLeaderless
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "8 vnodes have no leader, and their topics are unavailable. Run `braid cluster status`."

  - name: healing gets time to finish
    interval: 1m
    input_series:
      - {series: 'braid_segments_under_replicated{instance="a"}', values: 3x60}
    alert_rule_test:
      - {alertname: BraidSegmentsUnderReplicated, eval_time: 10m}
      - alertname: BraidSegmentsUnderReplicated
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "3 segments have too few copies. Bring back the nodes that are down, or add one."

  - name: damage that is not repaired
    interval: 1m
    input_series:
      - {series: 'braid_store_damaged{instance="a"}', values: 1x60}
    alert_rule_test:
      - {alertname: BraidCopiesDamaged, eval_time: 5m}
      - alertname: BraidCopiesDamaged
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "a cannot rebuild its damaged copies. Check its disk, and run `braid cluster verify`."

  - name: one disk fills and another does not
    interval: 1m
    input_series:
      - {series: 'braid_store_free_bytes{instance="a"}', values: 100000000000-1000000000x60}
      - {series: 'braid_store_free_bytes{instance="b"}', values: 100000000000-1000000x60}
    alert_rule_test:
      - {alertname: BraidDiskFilling, eval_time: 5m}
      - alertname: BraidDiskFilling
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "a is within 4 hours or 1 GiB of a full disk. Add a node, or give topics a retention."

  - name: slow syncs
    interval: 1m
    input_series:
      - {series: 'braid_store_sync_duration_seconds_bucket{instance="a",le="0.5"}', values: 0+90x60}
      - {series: 'braid_store_sync_duration_seconds_bucket{instance="a",le="2.5"}', values: 0+100x60}
      - {series: 'braid_store_sync_duration_seconds_bucket{instance="a",le="+Inf"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: BraidSyncsSlow, eval_time: 5m}
      - alertname: BraidSyncsSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "More than 1% of syncs on a take over 500 ms. Check its disk."

  - name: one failover passes, and many do not
    interval: 1m
    input_series:
      - {series: 'braid_seals_total{instance="a",kind="failover"}', values: 0 50x29 51+1x30}
    alert_rule_test:
      - {alertname: BraidFailoversFrequent, eval_time: 20m}
      - alertname: BraidFailoversFrequent
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Segments keep failing over. The coordinators log the primary and the cause of each."

  - name: one group falls behind and another catches up
    interval: 1m
    input_series:
      - {series: 'braid_group_lag{topic="t",group="slow"}', values: 20000+100x60}
      - {series: 'braid_group_lag{topic="t",group="fast"}', values: 90000-100x60}
    alert_rule_test:
      - {alertname: BraidGroupFallingBehind, eval_time: 15m}
      - alertname: BraidGroupFallingBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {topic: t, group: slow, severity: warning}
            exp_annotations:
              summary: "Group slow keeps falling behind on t. Run `braid group describe`."

  - name: a restart passes, and an outage does not
    interval: 1m
    input_series:
      - {series: 'up{job="braid",instance="a"}', values: 1 0 1x7 0x50}
    alert_rule_test:
      - {alertname: BraidNodeDown, eval_time: 2m}
      - alertname: BraidNodeDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: braid, instance: a, severity: warning}
            exp_annotations:
              summary: "a does not answer. Start it, or retire it with `braid cluster remove`."

  - name: nobody takes over the lease
    interval: 1m
    input_series:
      - {series: 'braid_rebalancer_lease_held{instance="a"}', values: 1x9 stale}
      - {series: 'braid_rebalancer_lease_held{instance="b"}', values: 0x60}
    alert_rule_test:
      - {alertname: BraidNoLeaseHolder, eval_time: 9m}
      - alertname: BraidNoLeaseHolder
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "No rebalancer holds the lease, so lost vnode replicas are not replaced. Check etcd and the rebalancers."

  - name: moves that stay planned
    interval: 1m
    input_series:
      - {series: 'braid_rebalancer_moves_planned{instance="a"}', values: 4x60}
    alert_rule_test:
      - {alertname: BraidMovesStuck, eval_time: 20m}
      - alertname: BraidMovesStuck
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "4 vnode moves are still planned. `braid cluster plan` says what holds them up."

  - name: one node stops following the ring
    interval: 1m
    input_series:
      - {series: 'braid_membership_ring_version{instance="a"}', values: 1+1x9 10x50}
      - {series: 'braid_membership_ring_version{instance="b"}', values: 1+1x60}
    alert_rule_test:
      - {alertname: BraidRingBehind, eval_time: 9m}
      - alertname: BraidRingBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "a holds an old ring. Check that it can reach the other members."

  - name: elections that go on
    interval: 1m
    input_series:
      - {series: 'braid_raft_elections_total{instance="a"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: BraidElectionsFrequent, eval_time: 20m}
      - alertname: BraidElectionsFrequent
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Vnodes keep changing leader. Check the network, and the raft sync time."

  - name: a certificate enters its last 14 days
    interval: 1m
    input_series:
      - {series: 'braid_node_certificate_expiry_seconds{instance="a"}', values: 1210200x60}
    alert_rule_test:
      - {alertname: BraidCertificateExpiring, eval_time: 5m}
      - alertname: BraidCertificateExpiring
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: "The certificate of a expires within 14 days. Replace its files; the node reloads them."
