# Divides the keys among three Redis servers. Keys with the same {tag} stay together.
# A key belongs to a server's address, so changing this list moves keys, and nothing copies their data.
#
#   $ redis-cli -p 6380 mget user:1 user:2 user:3

upstreams:
  shards:
    balance: hash
    key: redis.key
    servers:
      - ${REDIS_1:-127.0.0.1:7001}
      - ${REDIS_2:-127.0.0.1:7002}
      - ${REDIS_3:-127.0.0.1:7003}

listeners:
  redis:
    listen: ${REDIS_LISTEN:-127.0.0.1:6380}
    pipeline:
      - decode: redis
      - forward: {to: shards, mode: multiplex}
