# What the image runs until you mount your own folder on /etc/culvert: it echoes each line, with passwords masked.

listeners:
  demo:
    listen: :9000
    pipeline:
      - decode: line
      - replace: {regex: 'password=\S+', with: 'password=***'}
      - echo
