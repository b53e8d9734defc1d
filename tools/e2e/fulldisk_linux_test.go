//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chela/chela/tools/fake/openai"
	"github.com/chela/chela/tools/fake/telegram"
)

// inOwnMounts runs the test again in a mount namespace of its own, and reports whether this is that run.
func inOwnMounts(t *testing.T) bool {
	if os.Getenv("CHELA_TEST_OWN_MOUNTS") != "" {
		return true
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "CHELA_TEST_OWN_MOUNTS=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if cmd.Process == nil && os.Getenv("CI") == "" {
		t.Skip("this system has no user namespaces: ", err)
	} else if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

// fillDisk takes all of the room on a small file system.
func fillDisk(t *testing.T, dir string) {
	file, err := os.OpenFile(filepath.Join(dir, filler), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	mustDo(t, err)
	defer file.Close()
	if _, err := file.Write(make([]byte, smallDiskBytes)); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk is not full: %v", err)
	}
}

const (
	smallDiskBytes = 16 << 20
	// filler is where a backup leaves it out.
	filler = "logs/filler"
)

func TestFullDisk(t *testing.T) {
	t.Parallel()
	if !inOwnMounts(t) {
		return
	}
	a := assistant{newHome(t), telegram.New(t), openai.New(t, obey)}
	mustDo(t, os.Mkdir(a.State, 0o700))
	mustDo(t, syscall.Mount("tmpfs", a.State, "tmpfs", 0, fmt.Sprintf("size=%d,mode=700", smallDiskBytes)))
	t.Cleanup(func() { mustDo(t, syscall.Unmount(a.State, syscall.MNT_DETACH)) })
	makeRoom := func() { mustDo(t, os.Remove(filepath.Join(a.State, filler))) }
	a.setUp("")
	a.start()
	a.says(1, "remember the lighthouse", "echo")
	config := fileAt(t, a.State, "openclaw.json")

	// The disk fills while the model thinks of a command.
	held, release := a.holdOn("/ran")
	a.chat.DM(1, fmt.Sprintf(`call exec {"command": "echo ran >> %s/ran"}`, a.Dir))
	eventually(t, "the model is asked", func() bool { return len(held) == 1 })
	fillDisk(t, a.State)
	a.wantReady(http.StatusServiceUnavailable)
	a.model.SetScript(obey)
	release()
	a.hears(1, "cannot write to my database")
	if _, err := os.Stat(filepath.Join(a.Dir, "ran")); err == nil {
		t.Fatal("a command ran unrecorded")
	}
	a.chat.DM(2, "is anyone there")
	eventually(t, "the message is refused", func() bool { return strings.Contains(a.Log(), "did not take the message") })
	if a.chat.Pending() == 0 {
		t.Fatal("a message that is not stored was acknowledged")
	}
	a.refused([]string{"gateway", "health"}, "ok: false")
	wantText(t, a.chela("status"), "is full")
	a.refused([]string{"doctor"}, "is full")
	a.refused([]string{"config", "set", "logging.level", "debug"}, "no space left")
	if status, response := a.invoke("read", `{"path": "AGENTS.md"}`); status == http.StatusOK || !strings.Contains(response, "disk") {
		t.Errorf("a call got %d: %s", status, response)
	}
	archive := a.backUp()
	a.refused([]string{"restore", "--yes", archive}, "nothing was restored", "no space left")

	// Nobody has to restart it.
	makeRoom()
	heard := map[int64]string{}
	for range 2 {
		sent := a.chat.Next()
		heard[sent.Chat] = sent.Text
	}
	wantText(t, heard[1], "got: ")
	wantText(t, heard[2], "is anyone there")
	a.wantReady(http.StatusOK)
	if ran := fileAt(t, a.Dir, "ran"); ran != "ran\n" || fileAt(t, a.State, "openclaw.json") != config {
		t.Errorf("the command left %q, or the config has changed", ran)
	}

	// A file that an agent cannot write stays as it was.
	a.write("precious.txt", "the only copy")
	a.awaitEmptyOutbox()
	fillDisk(t, a.State)
	mustDo(t, os.Truncate(filepath.Join(a.State, filler), int64(len(fileAt(t, a.State, filler)))-200_000))
	_, response := a.invoke("write", fmt.Sprintf(`{"path": "precious.txt", "content": %q}`, strings.Repeat("x ", 200_000)))
	wantText(t, response, "no space left")
	wantText(t, a.contents("precious.txt"), "the only copy")

	a.stop()
	fillDisk(t, a.State)
	a.refused([]string{"gateway"}, "no space left")
	makeRoom()
	// The state folder is a mount point, as in a container, which a restore cannot rename.
	a.restore(archive)
	a.start()
	a.says(1, "/status", "test/model")
	a.chela("ledger", "verify")
	wantText(t, onDatabase(t, a.database(), "SELECT group_concat(body) FROM entries"), "lighthouse")
}
