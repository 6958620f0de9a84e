# Puts any number of Redis clients on a few connections to one server. Clients need no change: logins, SELECT,
# transactions, blocking commands and pub/sub all work.
#
#   $ redis-cli -p 6380 set greeting hello

listeners:
  redis:
    listen: ${REDIS_LISTEN:-127.0.0.1:6380}
    pipeline:
      - decode: redis
      - forward:
          to: ${REDIS_SERVER:-127.0.0.1:6379}
          mode: multiplex
