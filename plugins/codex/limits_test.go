package codex

import (
	"fmt"
	"testing"
)

func TestLimitOfFollowedCommands(t *testing.T) {
	var p processes
	for i := range 13 {
		if taken := p.add(fmt.Sprint(i), "job"); taken != (i < 12) {
			t.Fatalf("command %d is followed: %t", i+1, taken)
		}
	}
	if p.remove("0"); !p.add("12", "job") {
		t.Error("a command that has ended keeps its place")
	}
}
