package slack

import (
	"fmt"
	"testing"
	"time"

	fake "github.com/chela/chela/tools/fake/slack"
)

func TestLimitOfTheBacklog(t *testing.T) {
	h := prepare(t, quick)
	for i := range 1005 {
		h.Say(dm, fake.Alice, fmt.Sprint(i))
	}
	h.must(h.open(cursorAt(time.Hour), nil))
	h.hear("5", "6")
}
