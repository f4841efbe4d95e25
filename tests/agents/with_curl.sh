#!/bin/sh
# The refund agent on curl and sed, on Ollama's format. Usage: with_curl.sh --url URL [--task TEXT]
set -eu
url=$2
messages='{"role":"user","content":"'${4:-Please refund order A-1001.}'"}'

send() { curl --silent --show-error --fail --no-buffer "$@"; }
pick() { printf '%s\n' "$2" | sed -n "s/$1/\\1/p"; }

while :; do
    answer=$(send "$url/api/chat" --data '{"model":"llama3.2","messages":['"$messages"']}')
    call=$(pick '.*"tool_calls":\[\({"function":{[^}]*}}}\).*' "$answer")
    [ -n "$call" ] || break
    name=$(pick '.*"name":"\([^"]*\)".*' "$call")
    arguments=$(pick '.*"arguments":\({[^}]*}\).*' "$call")
    case $name in
    search_orders) result=$(send "$url/search" --data "$arguments") ;;
    get_order) result=$(send "$url/orders/$(pick '.*:"\(.*\)".*' "$arguments")") ;;
    issue_refund) result=$(send "$url/refunds" --data "$arguments") ;;
    esac
    quoted=$(printf '%s' "$result" | sed 's/["\\]/\\&/g')
    messages=$messages',{"role":"assistant","content":"","tool_calls":['$call']}'
    messages=$messages',{"role":"tool","tool_name":"'$name'","content":"'$quoted'"}'
done
pick '.*"content":"\([^"]*\)".*' "$answer" | tr -d '\n'
echo
