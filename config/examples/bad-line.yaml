# A slow, lossy line, for testing how a client copes. Point the client at this listener in place of its server.

listeners:
  slow:
    listen: ${SLOW_LISTEN:-127.0.0.1:5190}
    pipeline:
      - decode: line
      - when:
          chance: ${RESETS:-0.1%}
        close: reset
      - when:
          chance: ${LOSS:-2%}
        drop: true
      - rate_limit: {bytes: 64KiB}
      # Order is kept, and the waits overlap.
      - delay: {min: 50ms, max: 150ms}
      - forward:
          to: ${SLOW_SERVER:-127.0.0.1:6190}
    # With no decode, any protocol can be slowed.
    reply_pipeline:
      - delay: {min: 50ms, max: 150ms}
