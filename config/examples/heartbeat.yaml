# Answers Redis clients' PINGs at the edge, so that thousands of idle clients cost the server no work.
#
#   $ redis-cli -p 6380 ping

listeners:
  redis:
    listen: ${REDIS_LISTEN:-127.0.0.1:6380}
    pipeline:
      # Redis clients pair replies with commands by their order, so a PONG waits for the replies before it.
      - decode: redis
      # A PING with an argument is longer, and goes to the server. Do not use this for clients that send PING inside
      # MULTI or while subscribed, where Redis answers it differently.
      - {when: {redis.command: PING, size: {max: 14}}, reply: "+PONG\r\n"}
      - forward:
          to: ${REDIS_SERVER:-127.0.0.1:6379}
