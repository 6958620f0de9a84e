# Spreads syslog over three collectors, message by message, even when it all comes on one connection.
# Debug messages are dropped and secrets are masked on the way.
#
#   $ logger --tcp --server 127.0.0.1 --port 5514 'login user=7 password=hunter2'

upstreams:
  collectors:
    servers:
      - ${COLLECTOR_1:-127.0.0.1:6514}
      - ${COLLECTOR_2:-127.0.0.1:6515}
      - ${COLLECTOR_3:-127.0.0.1:6516}

listeners:
  syslog:
    listen: ${SYSLOG_LISTEN:-127.0.0.1:5514}
    on_bad_frame: skip # one oversized message does not cut off its sender
    pipeline:
      # Both forms of RFC 6587, counted and line by line. A message leaves in the form that it came in.
      - decode: {syslog: {max_length: 64KiB}}
      - {when: {syslog.severity: debug}, drop: true}

      # Secrets. The first step marks the place after each name, so add your own names there. It also finds longer
      # ones that end in these, such as db_password. The others search only for the mark, which is quick.
      - replace:
          regex: '(?i)(?:pass(?:word|phrase)(?:\d|[_-]?(?:confirm\w*|hash))?|secret|token|credentials?|authorization|(?:api|access|account|secret|private|encryption|signing)[_.-]?key)(?:\\?["''])?(?: *=> *| += *|=| *: *)|(?:passwd|pwd|\bpass|_pass)(?:=|\\?["''] *: *)|--password +'
          with: '\0<mask>'
      # No secret follows: sudo's working folder, the end of a JSON string, or a JSON object, null or switch.
      - replace: {regex: '(PWD=)<mask>(/)|<mask>("(?:, ?"|[]}]+(?:,|$))|\{\\?"|(?:null|true|false)[,}])', with: '\1\2\3'}
      # A JSON number becomes a string.
      - replace: {regex: '(?:":<mask>|": <mask>)-?\d+', with: '":"***"'}
      # A value in quotes: double, single, or escaped inside a JSON string.
      - replace:
          regex: '<mask>(\[?)(?:(")(?:[^"\\]|\\.)*|('')(?:[^''\\]|\\.)*|(\\")(?:\\\\\\.|\\[^"]|[^"\\])*)'
          with: '\1\2\3\4***'
      # A bare value ends with its word, or at punctuation if another NAME= follows in that word.
      - replace:
          regex: '<mask>(?:[Bb]earer |Basic |Token )?(?:[^]\s"\\&;,'')}]|\\[^"])*(?:[^\s"=<]*[^]\s"=<\\&;,'')}]([]\\&;,'')}]*(?:[\s"]|$)))?'
          with: '***\1'
      # The password of a URL.
      - replace: {regex: '(://[^\s"/:@]*:)[^\s"/]+@', with: '\1***@'}

      # Card numbers keep their last four digits. They are known by their first digits and their length, whole or in
      # groups, so that timestamps and fractions are left alone.
      - replace:
          regex: '(^|[^0-9A-Za-z.]|[A-Za-z]\.)(?:(?:[3-6]\d|2[2-7])\d\d(?:\d{8}| \d{4} \d{4} |-\d{4}-\d{4}-)|3[04678]\d\d(?:\d{6,7}|[ -]\d{6}[ -]\d?)|(?:4\d|62)\d{13})(\d{4})\b'
          with: '\1************\2'

      # When every collector is full or down, the sender waits. A collector that stops discards what it has not read,
      # so `retry` sends its last messages again, and some may arrive twice. To restart one with no loss and no
      # repeats, run `culvert drain collectors ADDRESS --wait` first.
      - forward: {to: collectors, mode: spread, retry: true}
