# Routes JSON events by their tenant. One has a server of its own, and each of the others keeps to one of two.
#
#   $ echo '{"tenant": "acme", "text": "hello"}' | nc -q1 127.0.0.1 5170

upstreams:
  acme:
    servers:
      - ${ACME:-127.0.0.1:6170}
  shared:
    servers:
      - ${SHARED_1:-127.0.0.1:6171}
      - ${SHARED_2:-127.0.0.1:6172}
    balance: hash
    key: json.tenant

listeners:
  events:
    listen: ${EVENTS_LISTEN:-127.0.0.1:5170}
    pipeline:
      # One event on each line, so that a broken one cannot take the next with it.
      - decode: {line: {max_length: 1MiB}}
      # A line that is not valid JSON has no tenant either. culvert_dropped_messages_total counts these.
      - {when: {json.tenant: {exists: false}}, drop: true}
      - count: {name: events, by: json.tenant}
      - set: {json.source: "%{client.ip}", json.received: "%{time}"}
      - {when: {json.tenant: acme}, forward: {to: acme, mode: spread, match: none}}
      - forward: {to: shared, mode: spread, match: none}
