# A demo that needs no other server. `front` masks the password in each line and forwards it to `back`, which echoes:
#
#   $ echo 'hello password=hunter2' | nc -N 127.0.0.1 9000
#   hello password=***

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
