# A cluster on one machine, with each service in containers of its own. Start it
# with `make compose-up`, which builds the image and forms the cluster.
#
# Nothing here has TLS or a password, so every port is published on loopback only.
name: braid

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-health: &health
  interval: 10s
  timeout: 15s
  start_period: 2m

x-node: &node
  <<: *service
  image: ${BRAID_IMAGE:-braid:local}
  pull_policy: never
  read_only: true
  # Time to hand over leaderships and seal segments.
  stop_grace_period: 30s
  healthcheck:
    <<: *health
    test: [CMD, braid, ready]
  environment:
    BRAID_LISTEN: 0.0.0.0:7400
    BRAID_INSECURE: "true"
    # More than one seed, so that a node can join while any of them is down.
    BRAID_JOIN: membership:7400,topology:7400,replication-1:7400
    OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    OTEL_TRACES_EXPORTER: ${OTEL_TRACES_EXPORTER:-otlp}
    OTEL_TRACES_SAMPLER: ${OTEL_TRACES_SAMPLER:-parentbased_traceidratio}
    OTEL_TRACES_SAMPLER_ARG: ${OTEL_TRACES_SAMPLER_ARG:-1.0}

services:
  etcd:
    <<: *service
    # etcd publishes no image on Docker Hub, so its name needs a registry.
    image: ${ETCD_IMAGE:-gcr.io/etcd-development/etcd:v3.7.5}
    command: >-
      etcd --name etcd --data-dir /data/etcd --log-level warn
      --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://etcd:2379
      --auto-compaction-retention 1h
    volumes: ["etcd:/data"]
    healthcheck:
      <<: *health
      test: [CMD, etcdctl, endpoint, health]

  # A gossip seed. It has the clients' default address, and forwards their calls.
  membership:
    <<: *node
    command: >-
      serve --name membership --services membership
      --advertise membership:7400 --client-advertise 127.0.0.1:${SEED_PORT:-7400}
    ports: ["127.0.0.1:${SEED_PORT:-7400}:7400"]
    volumes: ["membership:/data"]

  topology:
    <<: *node
    command: serve --name topology --services topology --advertise topology:7400 --etcd http://etcd:2379
    volumes: ["topology:/data"]

  rebalancer-1:
    <<: *node
    command: serve --name rebalancer-1 --services rebalancer --advertise rebalancer-1:7400 --etcd http://etcd:2379
    volumes: ["rebalancer-1:/data"]

  rebalancer-2:
    <<: *node
    command: serve --name rebalancer-2 --services rebalancer --advertise rebalancer-2:7400 --etcd http://etcd:2379
    volumes: ["rebalancer-2:/data"]

  replication-1:
    <<: *node
    command: >-
      serve --name replication-1 --services replication --attr rack=a
      --advertise replication-1:7400 --client-advertise 127.0.0.1:${REPLICATION_1_PORT:-7401}
    ports: ["127.0.0.1:${REPLICATION_1_PORT:-7401}:7400"]
    volumes: ["replication-1:/data"]

  replication-2:
    <<: *node
    command: >-
      serve --name replication-2 --services replication --attr rack=b
      --advertise replication-2:7400 --client-advertise 127.0.0.1:${REPLICATION_2_PORT:-7402}
    ports: ["127.0.0.1:${REPLICATION_2_PORT:-7402}:7400"]
    volumes: ["replication-2:/data"]

  replication-3:
    <<: *node
    command: >-
      serve --name replication-3 --services replication --attr rack=c
      --advertise replication-3:7400 --client-advertise 127.0.0.1:${REPLICATION_3_PORT:-7403}
    ports: ["127.0.0.1:${REPLICATION_3_PORT:-7403}:7400"]
    volumes: ["replication-3:/data"]

  # It keeps the last 100,000 traces, in memory.
  jaeger:
    <<: *service
    image: ${JAEGER_IMAGE:-jaegertracing/jaeger:2.13.0}
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0
      # Or it would trace its own searches.
      OTEL_TRACES_SAMPLER: always_off
    ports:
      - 127.0.0.1:${JAEGER_PORT:-16686}:16686
      - 127.0.0.1:${OTLP_PORT:-4318}:4318
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:13133/status"]

  prometheus:
    <<: *service
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    command: --config.file=/etc/prometheus/prometheus.yaml --storage.tsdb.path=/prometheus --storage.tsdb.retention.size=1GB
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro,z", "prometheus:/prometheus"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *service
    image: ${GRAFANA_IMAGE:-grafana/grafana:11.6.5}
    environment:
      # Editors may use Explore, where traces open. Nobody can sign in as admin.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro,z
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro,z
      - ./grafana/dashboards:/etc/grafana/dashboards:ro,z
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  etcd:
  membership:
  topology:
  rebalancer-1:
  rebalancer-2:
  replication-1:
  replication-2:
  replication-3:
  prometheus:
  grafana:
