// Redsync obeys the commands in ../peers.py, on the servers given as arguments.
package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	client "github.com/redis/go-redis/v9"
)

func main() {
	var pools []redis.Pool
	for _, address := range os.Args[1:] {
		pools = append(pools, goredis.NewPool(client.NewClient(&client.Options{Addr: address})))
	}
	locks := redsync.New(pools...)
	var mutex *redsync.Mutex
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		verb, name, _ := strings.Cut(lines.Text(), " ")
		if verb == "unlock" {
			done, _ := mutex.Unlock()
			fmt.Println(done)
			continue
		}
		mutex = locks.NewMutex(name, redsync.WithExpiry(2*time.Minute),
			redsync.WithTries(3000), redsync.WithRetryDelay(20*time.Millisecond))
		if verb == "try" {
			fmt.Println(mutex.TryLock() == nil)
		} else {
			fmt.Println(mutex.Lock() == nil)
		}
	}
}
