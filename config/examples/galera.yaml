# Sends all clients of a Galera cluster to one node, so that their writes do not conflict.
# Each node runs clustercheck, which answers 200 while the node is synced.

upstreams:
  writer:
    balance: failover
    on_down: close
    servers:
      - {name: db1, address: "${GALERA_1:-127.0.0.11:3306}"}
      - {name: db2, address: "${GALERA_2:-127.0.0.12:3306}"}
      - {name: db3, address: "${GALERA_3:-127.0.0.13:3306}"}
    health:
      http: /
      port: ${CLUSTERCHECK_PORT:-9200}
      interval: ${CHECK_INTERVAL:-2s}
      timeout: 5s

listeners:
  mysql:
    listen: ${GALERA_LISTEN:-127.0.0.1:3306}
    idle_timeout: 8h
    pipeline:
      - forward: {to: writer}
