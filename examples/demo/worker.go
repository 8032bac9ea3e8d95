// Usage: worker LABEL SALES. The same as worker.py, in Go.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"dlock.example/dlock"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	label, sales := os.Args[1], must(strconv.Atoi(os.Args[2]))
	ledger := must(os.OpenFile("ledger", os.O_WRONLY|os.O_APPEND, 0))
	client := must(dlock.New(""))
	defer client.Close()

	fmt.Println("ready")
	for range sales {
		hold := must(client.Lock(context.Background(), "stock"))
		left := must(strconv.Atoi(string(must(os.ReadFile("stock"))))) - 1
		time.Sleep(5 * time.Millisecond)
		check(os.WriteFile("stock", []byte(strconv.Itoa(left)), 0o644))
		must(fmt.Fprintln(ledger, hold.Token(), left, label))
		check(hold.Unlock())
	}
}
