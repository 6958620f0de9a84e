# Serves several PostgreSQL servers on one port, and picks one by the host name that the client was given.
# Each server keeps its own certificate, and culvert decrypts nothing. Point both names at culvert, or try it so:
#
#   $ psql 'host=orders.db.example.test hostaddr=127.0.0.1 port=6432 sslmode=require'

listeners:
  postgres:
    listen: ${POSTGRES_LISTEN:-127.0.0.1:6432}
    starttls: postgres # a client names its host only after this exchange
    routes:
      - sni: orders.db.example.test
        pipeline:
          - forward: {to: "${POSTGRES_ORDERS:-127.0.0.1:5433}"}
      - sni: reports.db.example.test
        pipeline:
          - forward: {to: "${POSTGRES_REPORTS:-127.0.0.1:5434}"}
