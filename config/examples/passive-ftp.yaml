# Balances passive FTP. Each server must announce culvert's address, and take its data ports from the range below.

upstreams:
  ftp:
    balance: hash # by the client's address, so that its data connections reach the server that it logged in to
    port: same
    servers:
      - {name: ftp1, address: 127.0.0.11}
      - {name: ftp2, address: 127.0.0.12}
    health: {port: "${FTP_PORT:-2121}", expect: "220", timeout: 5s}

listeners:
  ftp:
    listen:
      - 127.0.0.1:${FTP_PORT:-2121}
      - 127.0.0.1:${FTP_DATA_PORTS:-30000-30100}
    pipeline:
      - forward: {to: ftp}
