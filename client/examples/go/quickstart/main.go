// Quickstart creates a filter, adds a key twice, and queries two.
package main

import (
	"context"
	"fmt"
	"log"

	"example.com/bloomsmith"
)

func main() {
	ctx := context.Background()
	client, err := bloomsmith.Connect(ctx)
	check(err)
	defer client.Close()

	seen, err := client.Create(ctx, "seen", bloomsmith.Spec{Capacity: 1_000_000, FPRate: 0.001})
	check(err)
	for range 2 {
		added, err := seen.Add(ctx, "alice")
		check(err)
		fmt.Println(added) // new, and then seen
	}
	answers, err := seen.ContainsAll(ctx, []string{"alice", "bob"})
	check(err)
	fmt.Println(answers) // [true false]
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
