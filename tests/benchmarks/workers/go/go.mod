module dlock.example/benchmarks

go 1.27

require (
	dlock.example/dlock v0.0.0
	github.com/go-redsync/redsync/v4 v4.18.1
	github.com/go-zookeeper/zk v1.0.4
	github.com/redis/go-redis/v9 v9.24.1
	github.com/redis/rueidis v1.0.80
	golang.org/x/sys v0.51.0
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	go.uber.org/atomic v1.12.0 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)

replace dlock.example/dlock => ../../../../bindings/go
