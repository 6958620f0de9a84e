# Sends clients to whichever of two Redis servers is the primary, and follows a failover.
# Only the primary passes the check, so the replica shows as down in `culvert status`.

upstreams:
  primary:
    servers:
      - ${REDIS_1:-127.0.0.1:6380}
      - ${REDIS_2:-127.0.0.1:6381}
    # An old primary that restarts says "master" until Sentinel demotes it, and then its writes are thrown away.
    # `failover` stays with the server that it has, and closes that one's clients only when another takes over.
    balance: failover
    health:
      # In double quotes, \r\n is a line end. QUIT makes a replica fail at once, and not at the timeout.
      send: "INFO replication\r\nQUIT\r\n"
      expect: "role:master"
      interval: 500ms
      timeout: 2s # Redis answers nothing during a slow command
      rise: 1
      fall: 2

listeners:
  redis:
    listen: ${REDIS_LISTEN:-127.0.0.1:6379}
    pipeline:
      - forward: {to: primary}
