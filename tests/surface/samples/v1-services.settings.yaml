version: 1
services:
  db:
    start: postgres -D pgdata -p 5544
    port: 5544
    state: psql -At -p 5544 -c "select * from orders order by id"
    user: postgres
