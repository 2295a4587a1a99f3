package rediscache_test

import (
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/entshard/entshard/shardkit"
	"github.com/entshard/entshard/shardkit/rediscache"
)

func ExampleNew() {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
	defer client.Close()

	var cfg shardkit.Config // from shardkit.LoadConfig, and then for repo.Open
	cfg.Cache = rediscache.New(client, rediscache.Options{Prefix: "shop:", TTL: 10 * time.Minute})
}
