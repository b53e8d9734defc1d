package session

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/chela/chela/kernel/internal/redact"
	"github.com/chela/chela/kernel/internal/store"
	"github.com/chela/chela/kernel/internal/store/storetest"
)

func TestRetentionRules(t *testing.T) {
	const day, size = 24 * time.Hour, 100_000
	dir, now := t.TempDir(), time.Now()
	db := storetest.Open(t, dir)
	m := NewManager(db, redact.NewLive(), dir, hclog.NewNullLogger())
	add := func(id, key string, age time.Duration, ended bool) {
		info := store.Session{ID: id, Key: "agent:main:" + key, AgentID: "main", UpdatedAt: now.Add(-age)}
		if err := m.Adopt(info, []Entry{{Role: User, Text: strings.Repeat("x ", size/2)}}, ended, ""); err != nil {
			t.Fatal(err)
		}
	}
	add("chat", "main", 400*day, false)
	add("client", "openai-user:cron:x", 399*day, false)
	add("past", "main", 90*day, true)
	add("subagent", "subagent:a.b", 40*day, false)
	add("request", "openai:abc", 3*day, false)
	add("run", "cron:tick", 2*day, true)
	add("job", "cron:tick", time.Minute, false)
	add("ahead", "subagent:a.c", -300*day, false)

	for want, r := range map[string]Retention{
		"":                           {},
		"subagent run":               {MachineAge: 30 * day, JobRunAge: day},
		"past":                       {EndedAge: 60 * day},
		"subagent request":           {MaxMachineSessions: 3},
		"subagent request run ahead": {MaxMachineSessions: 1},
		"subagent request run":       {MaxBytes: 15 * size, TargetBytes: 11 * size},
		"subagent request run ahead past, still over": {MaxBytes: size, TargetBytes: size},
	} {
		surplus, excess, err := FindSurplus(t.Context(), db, r, now)
		var ids []string
		for _, s := range surplus {
			ids = append(ids, s.ID)
		}
		if got := strings.Join(ids, " ") + map[bool]string{true: ", still over"}[excess > 0]; got != want || err != nil {
			t.Errorf("%+v: got %q (%v), want %q", r, got, err, want)
		}
	}

	all, _ := db.Transcripts(t.Context())
	listed := all[slices.IndexFunc(all, func(t store.Transcript) bool { return t.ID == "subagent" })]
	discard := func(as store.Transcript, want string) {
		t.Helper()
		freed := false
		gone, err := m.Discard(t.Context(), as, func() { freed = true })
		_, stored := db.SessionByID(as.ID)
		_, mirrored := os.Stat(MirrorPath(dir, store.Session{ID: as.ID, AgentID: "main"}))
		if got := fmt.Sprint(gone, freed, errors.Is(stored, store.ErrNotFound), mirrored != nil); got != strings.TrimSpace(strings.Repeat(want+" ", 4)) || err != nil {
			t.Errorf("got %s (%v), want each %s", got, err, want)
		}
	}
	busy, _ := m.Reserve(t.Context(), listed.Key)
	discard(listed, "false")
	busy.Release()
	stale := listed
	stale.UsedAt = stale.UsedAt.Add(-day)
	discard(stale, "false")
	discard(listed, "true")
}
