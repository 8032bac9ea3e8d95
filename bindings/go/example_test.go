package dlock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"dlock.example/dlock"
)

func Example() {
	client, err := dlock.New("")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	hold, err := client.Lock(ctx, "orders/42")
	if err != nil {
		log.Fatal(err)
	}
	defer hold.Unlock()

	fmt.Println(hold.Valid(), hold.Token() > 0)
	// Output: true true
}

// Run on many hosts, the job runs on one of them, and not again within the hour.
func ExampleWithMinHold() {
	client, _ := dlock.New("")
	defer client.Close()

	for range 2 {
		hold, err := client.TryLock(context.Background(), "report", dlock.WithMinHold(time.Hour))
		if errors.Is(err, dlock.ErrBusy) {
			fmt.Println("skipped")
			continue
		} else if err != nil {
			log.Fatal(err)
		}
		fmt.Println("ran")
		hold.Unlock()
	}
	// Output:
	// ran
	// skipped
}

func ExampleClient_Do() {
	client, _ := dlock.New("")
	defer client.Close()

	err := client.Do(context.Background(), "import", func(ctx context.Context, token uint64) error {
		<-ctx.Done() // Work that overruns.
		return nil
	}, dlock.WithMaxHold(100*time.Millisecond))
	fmt.Println(errors.Is(err, dlock.ErrLost))
	// Output: true
}

func ExampleClient_LockAll() {
	client, _ := dlock.New("")
	defer client.Close()

	hold, err := client.LockAll(context.Background(), []string{"account/2", "account/1"}, dlock.WithFair())
	if err != nil {
		log.Fatal(err)
	}
	defer hold.Unlock()
	fmt.Println(len(hold.Tokens()))
	// Output: 2
}

func ExampleWithShared() {
	client, _ := dlock.New("")
	defer client.Close()
	ctx := context.Background()

	_, first := client.TryLock(ctx, "prices", dlock.WithShared())
	_, second := client.TryLock(ctx, "prices", dlock.WithShared())
	_, writer := client.TryLock(ctx, "prices")
	fmt.Println(first, second, errors.Is(writer, dlock.ErrBusy))
	// Output: <nil> <nil> true
}

func ExampleWithPermits() {
	client, _ := dlock.New("")
	defer client.Close()

	for range 3 {
		_, err := client.TryLock(context.Background(), "gpus", dlock.WithPermits(2))
		fmt.Println(err == nil)
	}
	// Output:
	// true
	// true
	// false
}

func ExampleWithReentrant() {
	client, _ := dlock.New("")
	defer client.Close()

	outer, err := client.Lock(context.Background(), "tree", dlock.WithReentrant())
	if err != nil {
		log.Fatal(err)
	}
	defer outer.Unlock()
	inner, err := client.Lock(outer.Context(), "tree", dlock.WithReentrant())
	if err != nil {
		log.Fatal(err)
	}
	defer inner.Unlock()
	fmt.Println(inner.Token() == outer.Token())
	// Output: true
}

// The leader holds a lock whose note is its address, and followers watch it.
func ExampleClient_Watch() {
	client, _ := dlock.New("")
	defer client.Close()
	ctx := context.Background()

	go client.Lock(ctx, "leader", dlock.WithNote("node-7:8080"))

	for info, err := range client.Watch(ctx, "leader") {
		if err != nil {
			log.Fatal(err)
		}
		if len(info.Holders) > 0 {
			fmt.Println("the leader is", info.Holders[0].Note)
			break
		}
	}
	// Output: the leader is node-7:8080
}
