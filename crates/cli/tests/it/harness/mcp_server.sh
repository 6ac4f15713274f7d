# An MCP server on standard input and output, with the one tool `ping`.
while read -r line; do
    [[ $line =~ \"id\":([0-9]+) ]] || continue
    case $line in
    *'"initialize"'*)
        reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"tiny","version":"1"}}' ;;
    *'"tools/list"'*) reply='"result":{"tools":[{"name":"ping","inputSchema":{"type":"object"}}]}' ;;
    *'"tools/call"'*) reply='"result":{"content":[{"type":"text","text":"pong"}]}' ;;
    *) reply='"error":{"code":-32601,"message":"no such method"}' ;;
    esac
    echo "{\"jsonrpc\":\"2.0\",\"id\":${BASH_REMATCH[1]},$reply}"
done
