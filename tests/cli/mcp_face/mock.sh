# An MCP server whose one tool gives its argument `result`, which must be followed by `until`.

hello='{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"mock","version":"1"}}'
echo='{"name":"echo","title":"Echo","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}'

part() { printf '%s\n' "$request" | sed -n "s/.*$1.*/\\1/p"; }
reply() { printf '{"jsonrpc":"2.0","id":%s,"%s":%s}\n' "$(part '"id":\([^,]*\)')" "$1" "$2"; }

while read -r request; do
  case $(part '"method":"\([^"]*\)') in
    initialize) reply result "$hello" ;;
    tools/list) reply result "{\"tools\":[$echo]}" ;;
    tools/call) reply result "$(part '"result":\(.*\),"until"')" ;;
    notifications/*) ;;
    *) reply error '{"code":-32601,"message":"unknown method"}' ;;
  esac
done
