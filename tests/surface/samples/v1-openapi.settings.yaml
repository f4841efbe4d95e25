version: 1
effects:
  openapi: [shop.openapi.yaml]
  operations:
    - {call: POST /orders, writes: true, key: X-Once}
