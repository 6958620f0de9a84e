# Ends TLS on one port and picks the servers by the name that the client asks for.
# To try it, make a certificate beside this file:
#
#   $ openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj /CN=example.test \
#       -addext 'subjectAltName=DNS:example.test,DNS:*.api.example.test' -out site.pem -keyout site.key

upstreams:
  api:
    servers: ["${EDGE_API:-127.0.0.1:8081}"]
    proxy_protocol: v2 # tells the server who the client is
  web:
    servers: ["${EDGE_WEB:-127.0.0.1:8080}"]

listeners:
  edge:
    listen: ${EDGE_LISTEN:-127.0.0.1:8443}
    handshake_timeout: 5s
    idle_timeout: 10m
    max_connections_per_client: 200
    tls:
      cert: ${EDGE_CERT:-site.pem}
      key: ${EDGE_KEY:-site.key}
    routes:
      - sni: "*.api.example.test"
        pipeline:
          - forward: {to: api}
    pipeline: # every other name
      - forward: {to: web}
