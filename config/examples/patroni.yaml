# One address for the primary of a Patroni cluster, and one for its replicas.
# Patroni answers 200 for a node's own role, so each node shows as down in one of the two upstreams.

upstreams:
  primary:
    servers: &nodes
      - {name: pg1, address: "${POSTGRES_1:-127.0.0.11:5432}", max_connections: 100}
      - {name: pg2, address: "${POSTGRES_2:-127.0.0.12:5432}", max_connections: 100}
      - {name: pg3, address: "${POSTGRES_3:-127.0.0.13:5432}", max_connections: 100}
    on_down: close
    health: &check
      http: /primary
      port: ${PATRONI_PORT:-8008}
      interval: ${CHECK_INTERVAL:-3s}
      timeout: 5s
  replicas:
    servers: *nodes
    balance: least
    on_down: close
    health: {<<: *check, http: /replica}

listeners:
  primary:
    listen: ${PRIMARY_LISTEN:-127.0.0.1:5000}
    idle_timeout: 30m
    pipeline:
      - forward: {to: primary, queue_timeout: 10s}
  replicas:
    listen: ${REPLICAS_LISTEN:-127.0.0.1:5001}
    idle_timeout: 30m
    pipeline:
      - forward: {to: replicas, queue_timeout: 10s}
