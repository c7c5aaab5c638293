# Critical means that data cannot be read or written, or soon cannot. A warning
# means that everything works, with less protection than it should have.
groups:
  - name: braid-data
    rules:
      - alert: BraidSegmentsUnavailable
        expr: sum(braid_segments_unavailable) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} segments cannot be read or sealed. `braid cluster status` names the nodes to bring back."

      # Only a vnode's leader reports its segments, so the rule above is blind to this.
      - alert: BraidVnodesLeaderless
        expr: max(braid_membership_vnodes) - (sum(braid_raft_leaders) or vector(0)) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} vnodes have no leader, and their topics are unavailable. Run `braid cluster status`."

      - alert: BraidSegmentsUnderReplicated
        expr: sum(braid_segments_under_replicated) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} segments have too few copies. Bring back the nodes that are down, or add one."

      - alert: BraidCopiesDamaged
        expr: braid_store_damaged > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot rebuild its damaged copies. Check its disk, and run `braid cluster verify`."

      - alert: BraidDiskFilling
        expr: predict_linear(braid_store_free_bytes[30m], 4 * 3600) < 0 or braid_store_free_bytes < 2 ^ 30
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is within 4 hours or 1 GiB of a full disk. Add a node, or give topics a retention."

      - alert: BraidSyncsSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(braid_store_sync_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than 1% of syncs on {{ $labels.instance }} take over 500 ms. Check its disk."

      - alert: BraidFailoversFrequent
        expr: sum(increase(braid_seals_total{kind="failover"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Segments keep failing over. The coordinators log the primary and the cause of each."

      - alert: BraidGroupFallingBehind
        expr: >-
          max by (topic, group) (braid_group_lag) > 10000
          and max by (topic, group) (braid_group_lag) > max by (topic, group) (braid_group_lag offset 10m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} keeps falling behind on {{ $labels.topic }}. Run `braid group describe`."

  - name: braid-control
    rules:
      - alert: BraidNodeDown
        expr: up{job="braid"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Start it, or retire it with `braid cluster remove`."

      - alert: BraidNoLeaseHolder
        expr: absent(braid_rebalancer_lease_held == 1)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "No rebalancer holds the lease, so lost vnode replicas are not replaced. Check etcd and the rebalancers."

      - alert: BraidMovesStuck
        expr: max(braid_rebalancer_moves_planned) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} vnode moves are still planned. `braid cluster plan` says what holds them up."

      - alert: BraidRingBehind
        expr: braid_membership_ring_version < scalar(max(braid_membership_ring_version offset 1m))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds an old ring. Check that it can reach the other members."

      - alert: BraidElectionsFrequent
        expr: sum(increase(braid_raft_elections_total[5m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Vnodes keep changing leader. Check the network, and the raft sync time."

      - alert: BraidCertificateExpiring
        expr: braid_node_certificate_expiry_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within 14 days. Replace its files; the node reloads them."
