// Logs what it passes, as typed.c does. Deep recursion and collections move its stacks meanwhile.
package main

import (
	"fmt"
	"runtime"
)

type point struct {
	x, y int32
}

type order struct {
	id   uint16
	item string
}

//go:noinline
func price(o *order, name string, at point, counts []int, rush bool) (int, bool) {
	return int(o.id) + len(name) + int(at.x*at.y) + counts[0], !rush
}

//go:noinline
func spilled(a [2]int, n int8) (total int) {
	return a[0] + a[1] + int(n)
}

//go:noinline
func deep(n int) int {
	var pad [64]int
	if n == 0 {
		runtime.GC()
		return 0
	}
	pad[n%64] = deep(n - 1)
	return pad[n%64] + 1
}

func log(scope, name string, value interface{}) {
	fmt.Printf("%s\t%s\t%#v\n", scope, name, value)
}

func main() {
	for i := 0; i < 12; i++ {
		name := "customer-0123456789"[:8+i]
		cost, slow := price(&order{uint16(i), "tea"}, name, point{int32(i), -2}, []int{3 * i, 0}, i%3 == 0)
		log("main.price", "o.id", i)
		log("main.price", "o.item", "tea")
		log("main.price", "name", name)
		log("main.price", "at.y", -2)
		log("main.price", "counts.len", 2)
		log("main.price", "counts[0]", 3*i)
		log("main.price", "rush", i%3 == 0)
		log("main.price", "return1", cost)
		log("main.price", "return2", slow)
		log("main.spilled", "a[1]", 7*i)
		log("main.spilled", "n", -i)
		log("main.spilled", "return", spilled([2]int{1, 7 * i}, int8(-i)))
	}
	for i := 0; i <= 30; i++ {
		log("main.deep", "return", i)
	}
	deep(30)
}
