# Create the two databases, then:
#   DB_PASSWORD=… go run ./examples/shop --config examples/shop/shards.yaml
nodes:
  - name: db0
    dsn: app:${DB_PASSWORD}@tcp(127.0.0.1:3306)/shop_0
    max_conns: 32
  - name: db1
    dsn: app:${DB_PASSWORD}@tcp(127.0.0.1:3306)/shop_1
tables: 16
