//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chela/chela/tools/fake/openai"
)

// TestExperimentInContainers has Docker Compose drive a Podman engine of the test's own.
func TestExperimentInContainers(t *testing.T) {
	need(t, "docker-compose")
	podmanStore(t)
	dir, err := os.MkdirTemp("", "engine") // a socket's path must be short
	noError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	const image = "localhost/chela"
	build := exec.Command("/bin/sh", "-c", `mkdir root && cp "$1" root/chela && mkdir -m 1777 root/tmp && tar -C root -c . | podman import --change 'ENTRYPOINT ["/chela"]' - `+image, "sh", binary)
	build.Dir = dir
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	socket := filepath.Join(dir, "socket")
	engine := exec.Command("podman", "system", "service", "--time", "0", "unix://"+socket)
	noError(t, engine.Start())
	t.Cleanup(func() {
		_ = engine.Process.Signal(syscall.SIGTERM)
		_ = engine.Wait()
		_ = exec.Command("podman", "rm", "--all", "--force", "--time", "0").Run()
	})
	eventually(t, "the engine listens", func() bool { _, err := os.Stat(socket); return err == nil })

	l := newLaboratory(t)
	l.do("matrix", "start", "--port", "0")
	l.Env = append(l.Env, "DOCKER_HOST=unix://"+socket, "CHELA_IMAGE="+image, "PROXY_KEY=key-from-the-shell")
	model := openai.New(t, openai.Echo)
	l.create("boxed", "Hello", fmt.Sprintf(`models: {providers: {proxy: {baseUrl: %q, apiKey: "${PROXY_KEY}", models: [{id: "model"}]}}}`, model.URL), "ann", "ben")
	wantText(t, l.in(t, "DOCKER_HOST=unix://"+socket+"-none").refuse("run", "boxed", "--runtime", "compose"), "running engine")
	wantText(t, l.in(t, "CHELA_IMAGE=localhost/missing").refuse("run", "boxed", "--runtime", "compose"), "localhost/missing")

	run := l.status("run", "boxed", "--runtime", "compose")
	wantText(t, l.said("boxed", run, 3), "@ann:local: echo:", "@ben:local: echo:")
	wantText(t, model.Requests()[0].Header.Get("Authorization"), "key-from-the-shell")
	if running := strings.Fields(podmanContainers(t)); len(running) != 2 {
		t.Errorf("got the containers %v", running)
	}
	noError(t, exec.Command("podman", "kill", strings.Fields(podmanContainers(t))[0]).Run())
	eventually(t, "the death shows", func() bool { return strings.Contains(l.do("status", "boxed"), " died ") })
	if status := l.do("status", "boxed"); strings.Count(status, " running") != 2 {
		t.Errorf("want the run and one agent to go on:\n%s", status)
	}
	if s := l.status("stop", "boxed"); s.State != "stopped" || podmanContainers(t) != "" {
		t.Errorf("got %+v, and the containers %q", s, podmanContainers(t))
	}
	wantText(t, l.do("logs", "boxed"), "echo:")

	run = l.status("restart", "boxed")
	noError(t, syscall.Kill(run.Run.PID, syscall.SIGKILL))
	wantNoProcess(t, run)
	if left := podmanContainers(t); left != "" || run.Run.Confinement != "container" {
		t.Errorf("got %+v, and the containers %q", l.status("status", "boxed"), left)
	}
}
