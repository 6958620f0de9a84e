# Carries the queries of many DNS-over-TCP clients on one connection to a resolver.
# Replies may come in any order: the query id says whose each one is. A query with no reply gets SERVFAIL.
#
#   $ dig +tcp @127.0.0.1 -p 5300 localhost

listeners:
  dns:
    listen: ${DNS_LISTEN:-127.0.0.1:5300}
    idle_timeout: 30s
    frame_timeout: 5s
    pipeline:
      - decode: dns
      - rate_limit: {messages: 1000} # a second, for each connection
      - forward:
          to: ${DNS_SERVER:-127.0.0.1:53}
          mode: multiplex
          connections: 1
          queue_timeout: 4s # most clients give up after 5 s
          reply_timeout: 4s
