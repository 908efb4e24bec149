// Command srfake serves franz-go's fake schema registry on loopback, prints its URL as JSON, and ends
// when its standard input closes.
package main

import (
	"fmt"
	"io"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/sr/srfake"
)

func main() {
	registry := srfake.New()
	defer registry.Close()

	fmt.Printf("{\"ok\": %q}\n", registry.URL())
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		log.Print(err)
	}
}
