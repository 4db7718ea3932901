// Goroutines that spin, so that only preemption by signal lets the others and the collector run.
package main

import (
	"fmt"
	"os"
	"runtime"
	"sync"
)

//go:noinline
func descend(depth int) int {
	var frame [64]int
	frame[depth%64] = 1
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + frame[depth%64]
}

func round() {
	var group sync.WaitGroup
	for i := 0; i < 8; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			sum := descend(20)
			for j := 0; j < 10000000; j++ {
				sum += j & 1
			}
			if sum != 5000020 {
				panic(sum)
			}
		}()
	}
	runtime.GC()
	group.Wait()
}

func main() {
	fmt.Println("ready")
	for {
		round()
		if _, err := os.Stat("stop"); err == nil {
			break
		}
	}
	fmt.Println("done")
}
