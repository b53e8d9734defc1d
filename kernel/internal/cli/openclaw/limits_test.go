package openclaw

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLimitOfAnImportedTranscript(t *testing.T) {
	const transcript = "agents/main/sessions/large.jsonl"
	m := newMove(t, map[string]string{"agents/main/sessions/sessions.json": `{"agent:main:main": {"sessionId": "large"}}`, transcript: ""})
	m.must(os.Truncate(filepath.Join(m.From, transcript), 512<<20+1)) // It is sparse, and takes no room.
	if report := fmt.Sprint(m.run().Items); !strings.Contains(report, "limit of 512 MB") {
		t.Errorf("the report is %s", report)
	}
}
