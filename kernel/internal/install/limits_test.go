package install

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/chela/chela/kernel/internal/supervisor/rogue"
)

func TestLimitsOfASignedFolder(t *testing.T) {
	key, sign := newKey(t)
	s := newSite(t, trusting(key, true))
	for name, c := range map[string]struct {
		size int64
		want string
	}{"SHA256SUMS.minisig": {1<<20 + 1, "limit of 1 MiB"}, "SHA256SUMS": {16<<20 + 1, "limit of 16 MiB"}} {
		dir := rogue.Spec{ID: "a"}.Write(t)
		write(t, filepath.Join(dir, "SHA256SUMS"), "", 0o600)
		write(t, filepath.Join(dir, "SHA256SUMS.minisig"), sign(""), 0o600)
		check(t, os.Truncate(filepath.Join(dir, name), c.size))
		s.refuse(Request{Source: dir}, c.want)
	}
}
