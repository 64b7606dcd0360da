# An MCP server that is steered by files in the directory $STEER. Its tool `where` gives its pid, its
# directory, its arguments, its root and $WORD. Its tool `hold` does so once there is a file `go`.

hello='{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}'
tools='{"tools":[{"name":"where","inputSchema":{"type":"object"}},{"name":"hold","inputSchema":{"type":"object"}}]}'

part() { printf '%s\n' "$request" | sed -n "s/.*$1.*/\\1/p"; }
reply() { printf '{"jsonrpc":"2.0","id":%s,"%s":%s}\n' "$id" "$1" "$2"; }
stall() { while [ -e "$STEER/$1" ]; do sleep 0.02; done; }

pwd -P >> "$STEER/starts"
if [ -e "$STEER/broken" ] || [ -e unfit ]; then
  echo "no token" >&2
  exit 3
fi
while read -r request; do
  id=$(part '"id":\([^,}]*\)')
  case $(part '"method":"\([^"]*\)') in
    initialize)
      stall mute
      offered=$(part '"\(roots\)"')
      reply result "$hello"
      ;;
    tools/list)
      stall unlisted
      reply result "$tools"
      ;;
    tools/call)
      if [ -n "$(part '"name":"\(hold\)"')" ]; then
        touch "$STEER/held"
        until [ -e "$STEER/go" ]; do sleep 0.02; done
      fi
      root=
      if [ -n "$offered" ]; then
        echo '{"jsonrpc":"2.0","id":"r","method":"roots/list"}'
        read -r request
        root=$(part '"uri":"\([^"]*\)')
      fi
      reply result "{\"content\":[{\"type\":\"text\",\"text\":\"$$|$(pwd -P)|$*|$root|$WORD\"}]}"
      ;;
    notifications/*) ;;
    *) reply error '{"code":-32601,"message":"unknown method"}' ;;
  esac
done
