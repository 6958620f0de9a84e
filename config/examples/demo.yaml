# A demo that needs no other server. `front` masks the password in each line and forwards it to `back`, which echoes:
#
#   $ echo 'hello password=hunter2' | nc -N 127.0.0.1 9000
#   hello password=***
#
# `api` routes JSON requests, which scripts/demo-traffic sends. Watch them at http://127.0.0.1:9901/.

admin:
  metrics: ${DEMO_PAGE:-127.0.0.1:9901}
shutdown_timeout: 1s

upstreams:
  audit:
    servers:
      - {name: audit-1, address: "${DEMO_AUDIT:-127.0.0.1:9003}"}
  payments:
    servers:
      - {name: payments-1, address: "${DEMO_PAYMENTS:-127.0.0.1:9004}"}
  search:
    servers:
      - {name: search-1, address: "${DEMO_SEARCH_1:-127.0.0.1:9005}", weight: 2}
      - {name: search-2, address: "${DEMO_SEARCH_2:-127.0.0.1:9006}", weight: 2}
      - {name: search-3, address: "${DEMO_SEARCH_3:-127.0.0.1:9007}"}

listeners:
  front:
    listen: ${DEMO_LISTEN:-127.0.0.1:9000}
    pipeline:
      - decode: line
      - replace: {regex: '(password|secret|token)=(?:"[^"]*"|\S+)', with: '\1=***'} # syslog-fanout.yaml masks far more
      - forward: {to: "${DEMO_ECHO:-127.0.0.1:9001}"}

  back:
    listen: ${DEMO_ECHO:-127.0.0.1:9001}
    pipeline:
      - echo

  api:
    listen: ${DEMO_API:-127.0.0.1:9002}
    pipeline:
      - decode: line
      - {when: {json.type: debug}, drop: true}
      - {when: {json.type: ping}, reply: '{"type": "pong"}'}
      - {when: {json.type: [payment, refund]}, copy: {to: audit, mode: spread}}
      - {when: {json.type: payment}, forward: {to: payments, mode: multiplex, match: order}}
      # Misspelt on purpose: the page shows that it never matches. Correct it, and reload.
      - {when: {json.type: refnud}, forward: {to: payments, mode: multiplex, match: order}}
      - forward: {to: search, mode: multiplex, match: order}

  # These two stand in for the servers above.
  quick-servers:
    listen:
      - ${DEMO_AUDIT:-127.0.0.1:9003}
      - ${DEMO_PAYMENTS:-127.0.0.1:9004}
      - ${DEMO_SEARCH_1:-127.0.0.1:9005}
      - ${DEMO_SEARCH_2:-127.0.0.1:9006}
    pipeline: [delay: {min: 2ms, max: 6ms}, echo]

  slow-server:
    listen: ${DEMO_SEARCH_3:-127.0.0.1:9007}
    pipeline: [delay: {min: 20ms, max: 40ms}, echo]
