//go:build !linux

package main

import "log"

func main() {
	log.Fatal("the benchmark needs Linux, for its network namespace and its figures from /proc")
}
