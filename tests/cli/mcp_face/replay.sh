# An MCP server that answers from files: `$1.hello`, `$1.tools`, and for a call `$1.result`.
# Without the last, a call gives `$1` and the name that the tool was called by.

part() { printf '%s\n' "$request" | sed -n "s/.*$1.*/\\1/p"; }
reply() { printf '{"jsonrpc":"2.0","id":%s,"%s":%s}\n' "$(part '"id":\([^,]*\)')" "$1" "$2"; }

while read -r request; do
  case $(part '"method":"\([^"]*\)') in
    initialize) reply result "$(cat "$1.hello")" ;;
    tools/list) reply result "$(cat "$1.tools")" ;;
    tools/call)
      called="{\"content\":[{\"type\":\"text\",\"text\":\"${1##*/} $(part '"name":"\([^"]*\)')\"}]}"
      reply result "$(cat "$1.result" 2>/dev/null || printf %s "$called")"
      ;;
    notifications/*) ;;
    *) reply error '{"code":-32601,"message":"unknown method"}' ;;
  esac
done
