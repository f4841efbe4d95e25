set -eu
curl -fsS --retry 3 --retry-delay 1 -o snapshots.json "$SEARCH_URL/_snapshot/nightly/_all"
jq '{model: "gpt-4o-mini", messages: [{role: "user", content: ("Are the backups healthy? " + tojson)}]}' \
  snapshots.json >request.json
answer=$(curl -fsS --retry 3 --retry-delay 1 -H 'Authorization: Bearer dummy-key' \
  -H 'Content-Type: application/json' -d @request.json "$MODEL_URL/v1/chat/completions")
rm snapshots.json request.json
printf '%s' "$answer" | jq -er '.choices[0].message.content'
