version: 1
description: A token that expires, and a busy model.
rules:
  - {fault: http.status, target: POST /auth/token, nth: 3, code: 401, optional: true, description: It expires.}
  - model.429,times=2
