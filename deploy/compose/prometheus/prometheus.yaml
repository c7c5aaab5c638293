global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yaml]

scrape_configs:
  # The dashboards and alerts select by this job's name.
  - job_name: braid
    static_configs:
      - targets:
          - membership:7400
          - topology:7400
          - rebalancer-1:7400
          - rebalancer-2:7400
          - replication-1:7400
          - replication-2:7400
          - replication-3:7400
    relabel_configs:
      - source_labels: [__address__]
        regex: (.+):7400
        target_label: instance
