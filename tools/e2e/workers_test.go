//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/chela/chela/sdk/client"
	"github.com/chela/chela/tools/sshdtest"
)

// workerHome is a gateway with the profile "box", whose workers are on a real sshd.
type workerHome struct {
	*home
	sshd *sshdtest.Server
}

type listedWorker struct {
	ID     string
	Worker struct {
		State, Reason, Workdir, Unreachable string
		Desktop, Sealed                     bool
	}
}

func startWorkerHome(t *testing.T, settings, sections string) *workerHome {
	s := sshdtest.Start(t)
	return &workerHome{startGateway(t, fmt.Sprintf(
		`cloudWorkers: {profiles: {box: {provider: "ssh", settings: {host: "127.0.0.1", port: %d, user: %q, hostKey: %q, identityFile: %q, %s}}}}, %s`,
		s.Port, s.User, s.HostKey, s.IdentityFile, settings, sections)), s}
}

func (h *home) worker(args ...string) (w listedWorker) {
	h.t.Helper()
	h.decode(&w, append([]string{"workers"}, args...)...)
	return w
}

func (h *workerHome) attachNew() listedWorker {
	h.t.Helper()
	w := h.worker("create", "box")
	wantText(h.t, h.chela("workers", "attach", w.ID), "agent:main:main now runs on "+w.ID)
	return w
}

// whereAmI is a command that prints onWorker on the worker alone.
const whereAmI = "echo at-$" + sshdtest.Marker + "-end"

func (h *workerHome) onWorker() string { return fmt.Sprintf("at-%d-end", h.sshd.Port) }

func contentOf(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

func wantAbsent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("%s should not exist: %v", path, err)
	}
}

// startSleeper starts a job, and returns its id and a test of whether its process is gone.
func (h *workerHome) startSleeper(w listedWorker) (id string, gone func() bool) {
	h.t.Helper()
	file := filepath.Join(w.Worker.Workdir, "pid")
	_ = os.Remove(file)
	said := h.useTool("exec", map[string]any{"command": "echo $$ >pid; exec sleep 600", "background": true})
	wantText(h.t, said, "sessionId")
	var pid int
	eventually(h.t, "the job runs", func() bool {
		pid, _ = strconv.Atoi(strings.TrimSpace(contentOf(file)))
		return pid > 0
	})
	return regexp.MustCompile(`sessionId (\w+)`).FindStringSubmatch(said)[1], func() bool {
		return syscall.Kill(pid, 0) != nil || strings.Contains(contentOf(fmt.Sprintf("/proc/%d/stat", pid)), ") Z ")
	}
}

func TestWorkerRunsASessionAndNothingFallsBack(t *testing.T) {
	t.Parallel()
	h := startWorkerHome(t, `setup: "echo made >from-setup"`, `tools: {exec: {host: "gateway"}, elevated: {enabled: true, allowFrom: {webchat: ["*"]}}},`)
	hostJob := regexp.MustCompile(`sessionId (\w+)`).FindStringSubmatch(h.useTool("exec", map[string]any{"command": "sh", "background": true}))[1]
	w := h.attachNew()
	there := func(name string) string { return filepath.Join(w.Worker.Workdir, name) }
	wantText(t, h.runCommand(whereAmI+"; pwd; cat from-setup"), h.onWorker(), filepath.Join(h.sshd.Home, "chela-workers", w.ID), "made")
	h.ask("/new")
	_, invoked := h.invoke("read", `{"path": "from-setup"}`)
	wantText(t, invoked, "made")
	wantText(t, h.chela("workers", "list"), w.ID, "attached", "agent:main:main")
	wantText(t, h.chela("policy", "explain", "exec", "ls"), "on worker "+w.ID)

	h.useTool("write", map[string]any{"path": "src/deep/a.txt", "content": "one\ntwo\n"})
	noError(t, os.Chmod(there("src/deep/a.txt"), 0o750))
	h.useTool("edit", map[string]any{"path": "src/deep/a.txt", "oldText": "two", "newText": "2"})
	h.useTool("apply_patch", map[string]any{"input": "*** Begin Patch\n*** Update File: src/deep/a.txt\n*** Move to: src/b.txt\n@@\n-one\n+1\n*** Delete File: from-setup\n*** End Patch"})
	if info, err := os.Stat(there("src/b.txt")); err != nil || info.Mode() != 0o750 || contentOf(there("src/b.txt")) != "1\n2\n" {
		t.Fatalf("the worker has %q, %v", contentOf(there("src/b.txt")), err)
	}
	wantText(t, h.ask("read src/b.txt"), "1\n2")
	wantText(t, h.ask("ls src"), "b.txt\ndeep/")
	wantText(t, h.ask("read from-setup"), "does not exist")
	wantAbsent(t, filepath.Join(h.Workspace, "src"))
	noError(t, os.Symlink(h.sshd.Home, there("link")))
	for _, path := range []string{"link/.bashrc", "../../.bashrc", "missing/../link/.bashrc", filepath.Join(h.Workspace, "x")} {
		wantText(t, h.useTool("write", map[string]any{"path": path, "content": "x"}), "outside the folders")
	}
	wantText(t, h.chela("ledger", "query", "--tool", "exec"), "it runs on worker "+w.ID)
	wantText(t, h.chela("ledger", "query", "--tool", "edit"), "its files are on worker "+w.ID)

	wantText(t, h.useTool("exec", map[string]any{"command": "true", "host": "gateway"}), "no command can leave it")
	wantText(t, h.useTool("exec", map[string]any{"command": "true", "elevated": true}), "no command can leave it")
	wantText(t, h.useTool("process", map[string]any{"action": "write", "sessionId": hostJob, "data": "true\n"}), "the job is not")
	h.useTool("sessions_spawn", map[string]any{"task": "exec " + whereAmI + " >from-subagent"})
	eventually(t, "the subagent's command has run", func() bool { return strings.Contains(contentOf(there("from-subagent")), h.onWorker()) })
	h.chela("config", "set", "tools.sandbox.tools.alsoAllow", `["cron", "memory_get"]`)
	wantText(t, h.useTool("memory_get", map[string]any{"path": "MEMORY.md"}), "cannot see the host's memory files")
	wantText(t, h.useTool("cron", map[string]any{
		"action": "add", "name": "later", "at": "2h", "sessionTarget": "isolated", "message": "\nexec " + whereAmI + " >from-cron",
	}), "next at")

	refused := func(why string) {
		t.Helper()
		wantText(t, h.runCommand("touch escaped"), why)
		wantText(t, h.ask("write escaped x"), why)
		wantAbsent(t, filepath.Join(h.Workspace, "escaped"))
		wantAbsent(t, there("escaped"))
	}
	job, gone := h.startSleeper(w)
	h.sshd.SetDown(true)
	wantText(t, h.useTool("process", map[string]any{"action": "poll", "sessionId": job, "timeout": 100_000}), "lost the connection to worker "+w.ID)
	eventually(t, "the worker has ended the job", gone)
	refused("cannot reach worker " + w.ID)
	if h.worker("status", w.ID).Worker.Unreachable == "" {
		t.Error("its status does not say that it cannot be reached")
	}
	h.sshd.SetDown(false)

	_, gone = h.startSleeper(w)
	h.kill()
	eventually(t, "the job has ended with the gateway", gone)
	h.start()
	wantText(t, h.runCommand(whereAmI), h.onWorker())
	h.chela("config", "set", "plugins.deny", `["environments"]`)
	refused("no enabled plugin")
	h.chela("config", "unset", "plugins.deny")

	h.chela("workers", "detach")
	wantText(t, h.runCommand(whereAmI), "at--end")
	h.chela("cron", "run", "later")
	eventually(t, "the job has run where it was made", func() bool { return strings.Contains(contentOf(there("from-cron")), h.onWorker()) })

	h.chela("workers", "attach", w.ID)
	wantText(t, h.chela("workers", "destroy", w.ID), "destroyed", "can run nothing")
	h.chela("config", "unset", "cloudWorkers")
	refused("worker " + w.ID + " is destroyed")

	h.stop()
	h.write(filepath.Join(h.State, "attached.json"), "{")
	out, _ := h.try("gateway")
	wantText(t, out, "cannot tell which sessions are on cloud workers")
}

func TestWorkerCommandsMeetTheExecPolicy(t *testing.T) {
	t.Parallel()
	python := need(t, "/usr/bin/python3")
	h := startWorkerHome(t, "", `tools: {exec: {security: "allowlist", ask: "on-miss", allowlist: ["/usr/bin/printenv", "uname"]}},`)
	approver := h.dial()
	// approve runs a command that must ask, and answers once it has called meanwhile.
	approve := func(command string, answer client.Decision, meanwhile func()) (asked client.Approval, reply string) {
		t.Helper()
		replies := make(chan string, 1)
		asker := h.dial()
		go func() {
			reply, err := asker.Ask(t.Context(), client.Message{Text: "exec " + command})
			replies <- fmt.Sprint(reply.Text, err)
		}()
		eventually(t, "it asks", func() bool {
			pending, _ := approver.Approvals(t.Context())
			if len(pending) > 0 {
				asked = pending[0]
			} else if len(replies) > 0 {
				t.Fatalf("%s did not ask: %s", command, <-replies)
			}
			return asked.ID != ""
		})
		meanwhile()
		noError(t, approver.Resolve(t.Context(), asked.ID, answer, 0))
		return asked, <-replies
	}
	nothing := func() {}
	approve("/usr/bin/id -u", client.AllowAlways, nothing)
	w := h.attachNew()
	wantText(t, h.runCommand("/usr/bin/printenv "+sshdtest.Marker), strconv.Itoa(h.sshd.Port))

	asked, _ := approve("/usr/bin/id -u", client.AllowOnce, func() {
		out, _ := h.try("workers", "detach")
		wantText(t, out, "is in a turn")
	})
	wantText(t, fmt.Sprint(asked), "Run a command on worker "+w.ID, "{Worker "+w.ID+"}")
	// Which of these holds depends on who runs the test: root can replace the worker's programs.
	if slices.Contains(asked.Decisions, client.AllowAlways) != w.Worker.Sealed {
		t.Errorf("sealed is %t, and the answers are %v", w.Worker.Sealed, asked.Decisions)
	}
	if w.Worker.Sealed {
		wantText(t, h.runCommand("uname"), "Linux")
		approve("/usr/bin/id -u", client.AllowAlways, nothing)
		wantText(t, h.runCommand("/usr/bin/id -u"), strconv.Itoa(os.Getuid()))
	} else {
		approve("uname", client.Deny, nothing)
	}

	script := filepath.Join(w.Worker.Workdir, "main.py")
	h.write(filepath.Join(w.Worker.Workdir, "helper.py"), "word = 'neighbour'\n")
	h.write(script, "import helper\nprint(helper.word, __file__)\n")
	asked, reply := approve(python+" main.py", client.AllowOnce, nothing)
	wantText(t, fmt.Sprint(asked), script+" sha256:")
	wantText(t, reply, "neighbour "+script)
	_, reply = approve(python+" main.py", client.AllowOnce, func() { h.write(script, "print('swapped')\n") })
	wantText(t, reply, "changed after approval")
	h.write("only-here.py", "print('host')\n")
	wantText(t, h.runCommand(python+" only-here.py"), "did not run", "does not exist")

	h.attachNew()
	approve("/usr/bin/id -u", client.Deny, nothing)
}

func TestWorkerFromScriptsIsFoundAfterACrashAndEndsWhenIdle(t *testing.T) {
	t.Parallel()
	s, h, cloud := sshdtest.Start(t), newHome(t), t.TempDir()
	create, gate := filepath.Join(h.Dir, "create.sh"), filepath.Join(h.Dir, "stall")
	h.write(create, fmt.Sprintf(`touch "$CLOUD/$CHELA_WORKER_ID"
if [ -e %q ]; then sleep 600; fi
echo "$CHELA_WORKER_PUBLIC_KEY" >>%q
echo '{"host": "127.0.0.1", "port": %d, "user": %q, "hostKey": %q}'
`, gate, s.AuthorizedKeys, s.Port, s.User, s.HostKey))
	h.configure(fmt.Sprintf(`cloudWorkers: {profiles: {cloud: {provider: "command", settings: {env: {CLOUD: %q},
		create: ["sh", "~/create.sh"], destroy: ["sh", "-c", "rm -f $CLOUD/$CHELA_WORKER_ID"], list: ["ls", %[1]q]}}}}`, cloud))
	h.write(gate, "")
	h.start()
	wantText(t, h.useTool("write", map[string]any{"path": create, "content": "x"}), "belongs to the gateway")

	lost := h.worker("create", "cloud", "--no-wait")
	eventually(t, "the machine exists", func() bool { _, err := os.Stat(filepath.Join(cloud, lost.ID)); return err == nil })
	h.kill()
	noError(t, os.Remove(gate))
	h.start()
	eventually(t, "the gateway warns of it unasked", func() bool { return strings.Contains(h.Log(), "may still be running") })
	h.write(filepath.Join(cloud, "chela-unknown2"), "")
	h.write(filepath.Join(cloud, "database"), "")
	var orphans []listedWorker
	if h.decode(&orphans, "workers", "list", "--sweep"); len(orphans) != 2 || orphans[0].ID != lost.ID {
		t.Fatalf("found %+v", orphans)
	}
	doctorFinds := func(problem string) {
		t.Helper()
		out, err := h.try("doctor")
		if wantText(t, out, problem); err == nil {
			t.Errorf("doctor saw no problem:\n%s", out)
		}
	}
	for _, orphan := range orphans {
		wantText(t, orphan.Worker.State, "orphaned")
		doctorFinds(orphan.ID + " is an orphan")
		h.chela("workers", "destroy", orphan.ID)
		wantAbsent(t, filepath.Join(cloud, orphan.ID))
	}

	idle, busy := h.worker("create", "cloud"), h.worker("create", "cloud")
	h.chela("workers", "attach", busy.ID)
	job, _ := (&workerHome{h, s}).startSleeper(busy)
	h.chela("config", "set", "cloudWorkers.profiles.cloud.suspendAfter", "1s")
	ends := func(w listedWorker) {
		eventually(t, "the idle worker is destroyed", func() bool { return h.worker("status", w.ID).Worker.State == "destroyed" })
		wantAbsent(t, filepath.Join(cloud, w.ID))
	}
	ends(idle)
	wantText(t, h.ask("process action=list"), "still running")
	h.useTool("process", map[string]any{"action": "kill", "sessionId": job})
	ends(busy)
	wantText(t, h.runCommand("true"), "it was idle for 1s")
	doctorFinds(busy.ID + " is destroyed, so the calls of agent:main:main fail")
	h.chela("plugins", "disable", "environments")
	doctorFinds("no idle one is destroyed")
}

func TestWorkerDesktopInABrowser(t *testing.T) {
	t.Parallel()
	need(t, "Xtigervnc")
	need(t, "xev")
	h := startWorkerHome(t, `desktopSession: "true"`, "")
	plain := h.worker("create", "box")
	h.chela("config", "set", "cloudWorkers.profiles.box.settings.desktop", "true")
	w := h.attachNew()
	t.Cleanup(func() { _, _ = h.try("workers", "destroy", w.ID) })
	h.chela("config", "set", "cloudWorkers.profiles.box.settings.desktop", "false")
	observe := func(id string) string {
		out, _ := h.try("gateway", "call", "desktop.observe", "--params", fmt.Sprintf(`{"source": {"kind": "environment", "environmentId": %q}}`, id))
		return out
	}
	wantText(t, observe(w.ID), "chela labs on cloud-worker-desktop")
	h.chela("labs", "on", "cloud-worker-desktop")
	wantText(t, observe(plain.ID), "made without a desktop")

	// The agent's own command opens the window that the browser types into.
	events := filepath.Join(w.Worker.Workdir, "events")
	h.useTool("exec", map[string]any{"command": "xev -geometry 1000x700+220+100 >events", "background": true})
	eventually(t, "the window is shown", func() bool { return strings.Contains(contentOf(events), "Expose") })
	h.browse("workers", steps{
		"worker": func(...string) string { return w.ID },
		"typed": func(...string) string {
			var window vncServer
			fmt.Fprint(&window.events, contentOf(events))
			return window.typed()
		},
	})
}

func TestWorkerOutlivesARestoreAndItsProfile(t *testing.T) {
	t.Parallel()
	h := startWorkerHome(t, "", "")
	archive := filepath.Join(h.Dir, "before.tar.gz")
	h.chela("backup", "create", "--output", archive)
	w := h.attachNew()
	h.stop()
	h.chela("restore", "--yes", archive)
	h.start()
	wantText(t, h.runCommand(whereAmI), h.onWorker())

	h.chela("config", "unset", "cloudWorkers")
	wantText(t, h.chela("workers", "list"), w.ID, "its profile has left the config")
	eventually(t, "the gateway warns of it unasked", func() bool { return strings.Contains(h.Log(), "machine is still running") })
}

func TestWorkerWithASecretKeyAndItsOwnVNCServer(t *testing.T) {
	t.Parallel()
	const token = "for-cloning-the-repository"
	vnc, s, h := startVNC(t), sshdtest.Start(t), newHome(t)
	h.Env = []string{"WORKER_LOGIN=" + contentOf(s.IdentityFile), "CLONE_TOKEN=" + token}
	h.configure(fmt.Sprintf(`desktop: {host: {enabled: true, port: %[4]d, passwordFile: %[6]q}}, cloudWorkers: {desktop: true, profiles: {box: {provider: "static-ssh", settings: {host: "127.0.0.1", port: %[1]d, user: %q, hostKey: %q,
		keyRef: {source: "env", provider: "default", id: "WORKER_LOGIN"}, desktop: true, desktopPort: %d, desktopPassword: %q}}}}`,
		s.Port, s.User, s.HostKey, vnc.port, vncPassword, vnc.passwordFile))
	h.start()
	source := map[string]string{"kind": "environment", "environmentId": h.worker("create", "box").ID}
	operator := h.dial()
	observe := func(source map[string]string) (wsPath string) {
		var seen struct{ WSPath, Auth string }
		if err := operator.Call(t.Context(), "desktop.observe", map[string]any{"source": source}, &seen); err != nil || seen.WSPath == "" || seen.Auth != "" {
			t.Fatalf("the gateway did not sign in to the desktop: %+v, %v", seen, err)
		}
		return seen.WSPath
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	// watch sends a client's whole side of the RFB handshake.
	watch := func(source map[string]string) *websocket.Conn {
		socket, _, err := websocket.Dial(ctx, h.URL+observe(source), nil) //nolint:bodyclose // Dial closes it
		noError(t, err)
		t.Cleanup(func() { _ = socket.CloseNow() })
		noError(t, socket.Write(ctx, websocket.MessageBinary, []byte("RFB 003.008\n\x01\x01")))
		return socket
	}
	far, near := watch(source), watch(map[string]string{"kind": "host"})
	wantText(t, h.chela("gateway", "call", "desktop.sources"), "This host", source["environmentId"])
	h.chela("labs", "off", "cloud-worker-desktop")
	var err error
	for err == nil {
		_, _, err = far.Read(ctx)
	}
	wantText(t, err.Error(), "workers' desktops were turned off")
	if offered := h.chela("gateway", "call", "desktop.sources"); strings.Contains(offered, source["environmentId"]) {
		t.Errorf("its desktop is still offered: %s", offered)
	}
	// The host's viewer still gets the 100 by 100 pixels that it asks for.
	noError(t, near.Write(ctx, websocket.MessageBinary, []byte{3, 0, 0, 0, 0, 0, 0, 100, 0, 100}))
	_, err = io.CopyN(io.Discard, websocket.NetConn(ctx, near, websocket.MessageBinary), 100*100)
	noError(t, err)

	h.chela("config", "set", "cloudWorkers.profiles.box.settings.setup", `"echo cannot use ${CLONE_TOKEN}; false"`)
	out, _ := h.try("workers", "create", "box")
	wantText(t, out, "setup failed: cannot use")
	h.wantNowhere(token)
	h.wantNowhere(strings.Split(contentOf(s.IdentityFile), "\n")[3])
}
