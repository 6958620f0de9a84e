# yaml-language-server: $schema=/usr/share/culvert/culvert.schema.json
#
# After an edit:  sudo culvert check && sudo systemctl reload culvert
# Every key:      /usr/share/doc/culvert/configuration.md
# Whole examples: /usr/share/doc/culvert/examples

# admin:
#   metrics: 127.0.0.1:9901     # a status page, /metrics, /healthz and /readyz

# upstreams:
#   backend:
#     servers: [127.0.0.1:7001, 127.0.0.1:7002]
#     health: {interval: 2s}

listeners:
  # Sends back what it gets, to this machine only. Replace it with your own.
  echo:
    listen: 127.0.0.1:9900
    pipeline:
      - echo

  # Ends TLS on every interface. The files are in this folder, and the key may belong to root with mode 0600.
  # secure:
  #   listen: :443
  #   tls: {cert: site.pem, key: site.key}
  #   pipeline:
  #     - forward: {to: backend}

  # Spreads the messages of each syslog stream over the servers.
  # logs:
  #   listen: :6514
  #   pipeline:
  #     - decode: syslog
  #     - forward: {to: backend, mode: spread}
