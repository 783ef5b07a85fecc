// Driver runs the Go library for the conformance suite and the benchmark. See ../../README.md.
package main

import (
	"log"
	"os"
)

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 1 && args[0] == "conform":
		conform()
	case len(args) == 7 && args[0] == "time":
		measure(args[1], args[2] == "add", args[3], args[4], args[5], args[6])
	default:
		log.Fatal("usage: driver conform | time SIDE WORK CALLERS ADDR NAME KEYS_FILE")
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
