package memory

import (
	"fmt"
	"strings"
	"testing"
)

func TestLimitOfASearch(t *testing.T) {
	n := newNotebook(t, nil)
	for i := range 10 {
		n.write(fmt.Sprint(i, ".md"), strings.Repeat("\n", 2<<20))
	}
	if text := n.want(searchArgs{Query: "tea"}, "No note"); !strings.Contains(text, "over 16 MiB") {
		t.Errorf("got %s", text)
	}
}
