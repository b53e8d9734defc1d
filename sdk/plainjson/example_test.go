package plainjson_test

import (
	"fmt"

	"github.com/chela/chela/sdk/plainjson"
)

func ExampleMarshal() {
	text, err := plainjson.Marshal([]string{"a < b && c"})
	fmt.Println(string(text), err)
	// Output: ["a < b && c"] <nil>
}
