# For compose.yaml. Each address that the name `server` resolves to is a server.

admin:
  metrics: :9901

upstreams:
  servers:
    servers: [server:9000]
    health: {interval: 2s}

listeners:
  front:
    listen: :9000
    pipeline:
      - decode: line
      - forward: {to: servers, mode: spread}
