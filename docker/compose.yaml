# docker compose -f docker/compose.yaml up --build
#
# `proxy` spreads the lines sent to 127.0.0.1:9000 over two servers, for which the image's demo stands in.

x-culvert: &culvert
  build: ..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  proxy:
    <<: *culvert
    command: [run, --watch]
    # The folder, not the file: an editor replaces a file, and a mount of it would keep the old one.
    volumes: ["./config:/etc/culvert:ro"]
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:9901:9901"]
    depends_on: [server]

  server:
    <<: *culvert
    deploy: {replicas: 2}
