set -eu
sql=$(curl -sS -H 'Authorization: Bearer dummy-key' -H 'Content-Type: application/json' \
  -d '{"model":"gpt-4o-mini","messages":[{"role":"user","content":"ClickHouse SQL: signups by country, as CSV"}]}' \
  "$MODEL_URL/v1/chat/completions" | jq -r '.choices[0].message.content')
curl -sS -G --data-urlencode "query=$sql" -o signups.csv "$WAREHOUSE_URL/"
echo "Export finished: signups.csv is ready for the dashboard."
