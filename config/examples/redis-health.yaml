# Sends clients to whichever of two Redis servers is the primary, and follows a failover.
# Only the primary passes the check, so the replica shows as down in `culvert status`.

upstreams:
  primary:
    servers:
      - ${REDIS_1:-127.0.0.1:6380}
      - ${REDIS_2:-127.0.0.1:6381}
    health:
      send: "INFO replication\r\n" # in double quotes, \r\n is a line end
      expect: "role:master"
      interval: 1s
      timeout: 500ms
      rise: 1
      fall: 2
    on_down: close # clients of a demoted primary reconnect, and reach the new one

listeners:
  redis:
    listen: ${REDIS_LISTEN:-127.0.0.1:6379}
    pipeline:
      - forward: {to: primary}
