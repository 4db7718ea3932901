// Encodes made-up records as JSON, compresses them, and reads them back.
package main

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"fmt"
	"math/rand"
)

type record struct {
	Name   string
	Scores []int
}

func main() {
	random := rand.New(rand.NewSource(1))
	count := 0
	for round := 0; round < 30; round++ {
		records := make([]record, 3000)
		for i := range records {
			records[i] = record{fmt.Sprint("player-", random.Intn(500)), random.Perm(8)}
		}
		var packed bytes.Buffer
		writer, _ := flate.NewWriter(&packed, flate.DefaultCompression)
		if json.NewEncoder(writer).Encode(records) != nil || writer.Close() != nil ||
			json.NewDecoder(flate.NewReader(&packed)).Decode(&records) != nil {
			panic("the records did not survive")
		}
		count += len(records)
	}
	fmt.Println(count)
}
