//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// runIn runs a program that must succeed, with more in its environment.
func runIn(t *testing.T, dir string, env []string, argv ...string) string {
	t.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(argv, " "), err, out)
	}
	return string(out)
}

// wantWorkingInstall uses the programs in a folder as a new user would.
func wantWorkingInstall(t *testing.T, folder string) {
	t.Helper()
	h := newHome(t)
	env, chela := []string{"HOME=" + h.Dir, "CHELA_STATE_DIR=" + h.State, "CHELA_GATEWAY_PORT=0"}, filepath.Join(folder, "chela")
	bare := append([]string{"env", "-i", "PATH=/usr/bin:/bin"}, append(env, chela)...)
	wantText(t, runIn(t, h.Dir, nil, append(bare, "chat", "--sample")...), "Created a config", "✓ read")
	wantText(t, runIn(t, h.Dir, nil, append(bare, "experiment", "--help")...), "review")
	wantText(t, runIn(t, h.Dir, nil, append(bare, "fleet", "--help")...), "serve")
}

func TestReleaseArchiveRunsOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	out := t.TempDir()
	runIn(t, checkout, nil, "make", "dist", "DIST="+out, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	archive, _, _ := strings.Cut(runIn(t, out, nil, need(t, "shasum"), "-a", "256", "--check", "SHA256SUMS"), ":")
	runIn(t, out, nil, "tar", "xzf", archive)
	folder := filepath.Join(out, strings.TrimSuffix(archive, ".tar.gz"))
	wantWorkingInstall(t, folder)
	licences, err := os.ReadFile(filepath.Join(folder, "THIRD_PARTY_LICENSES"))
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, string(licences), "github.com/hashicorp/go-plugin v", "Mozilla Public License", "github.com/jackc/pgx", "preact", "noVNC", "The Go Authors")
}

// Both ways build the last commit, not the working tree.
func TestReleaseInstallsFromAGitURL(t *testing.T) {
	slow(t)
	const module = "github.com/chela/chela"
	t.Run("make install", func(t *testing.T) {
		dir := t.TempDir()
		runIn(t, dir, nil, "git", "clone", "--quiet", "file://"+checkout, "source")
		runIn(t, dir, nil, "make", "-C", "source", "install", "PREFIX="+dir)
		wantWorkingInstall(t, filepath.Join(dir, "bin"))
		runIn(t, dir, []string{"CHELA_STATE_DIR=" + t.TempDir(), "GOPROXY=off"}, filepath.Join(dir, "bin", "chela"), "plugins", "new", "greeter", "--kind", "tool")
	})
	t.Run("go install", func(t *testing.T) {
		dir, commit := t.TempDir(), strings.TrimSpace(runIn(t, checkout, nil, "git", "rev-parse", "HEAD"))
		env := []string{
			"GOBIN=" + dir, "GOPRIVATE=" + module, "GOFLAGS=-trimpath",
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + checkout + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module, "GIT_ALLOW_PROTOCOL=file",
		}
		for _, program := range []string{"chela", "chela-experiment", "chela-fleet"} {
			runIn(t, dir, env, "go", "install", module+"/tools/"+program+"@"+commit)
		}
		wantWorkingInstall(t, dir)
	})
}
