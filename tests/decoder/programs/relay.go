// Two thousand goroutines that all block, and then pass three numbers along.
package main

//go:noinline
func mark(n int) int { return n + 1 }

//go:noinline
func pass(in, out chan int) {
	for n := range in {
		out <- mark(n)
	}
	close(out)
}

func main() {
	first := make(chan int, 3)
	last := first
	for i := 0; i < 2000; i++ {
		next := make(chan int)
		go pass(last, next)
		last = next
	}
	for i := 0; i < 3; i++ {
		first <- i
	}
	close(first)
	for range last {
	}
}
