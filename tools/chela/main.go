// Chela is a personal-assistant gateway. This program joins the kernel with the bundled plugins,
// and runs itself again for each of them.
package main

import (
	"github.com/chela/chela/kernel"
	"github.com/chela/chela/plugins/channels/discord"
	"github.com/chela/chela/plugins/channels/irc"
	"github.com/chela/chela/plugins/channels/matrix"
	"github.com/chela/chela/plugins/channels/slack"
	"github.com/chela/chela/plugins/channels/telegram"
	"github.com/chela/chela/plugins/codemode"
	"github.com/chela/chela/plugins/codex"
	"github.com/chela/chela/plugins/controlui"
	"github.com/chela/chela/plugins/decision/typesafe"
	"github.com/chela/chela/plugins/desktop"
	"github.com/chela/chela/plugins/fleet"
	"github.com/chela/chela/plugins/models/anthropic"
	"github.com/chela/chela/plugins/models/offline"
	"github.com/chela/chela/plugins/models/ollama"
	"github.com/chela/chela/plugins/models/openai"
	"github.com/chela/chela/plugins/sandbox/bubblewrap"
	"github.com/chela/chela/plugins/sandbox/docker"
	"github.com/chela/chela/plugins/tools/cron"
	"github.com/chela/chela/plugins/tools/exec"
	"github.com/chela/chela/plugins/tools/files"
	"github.com/chela/chela/plugins/tools/gateway"
	"github.com/chela/chela/plugins/tools/heartbeat"
	"github.com/chela/chela/plugins/tools/mcp"
	"github.com/chela/chela/plugins/tools/memory"
	"github.com/chela/chela/plugins/tools/message"
	"github.com/chela/chela/plugins/tools/sessions"
	"github.com/chela/chela/plugins/tools/skills"
	"github.com/chela/chela/plugins/tools/web"
	"github.com/chela/chela/plugins/workboard"
	"github.com/chela/chela/plugins/workers/command"
	"github.com/chela/chela/plugins/workers/environments"
	"github.com/chela/chela/plugins/workers/ssh"
)

func main() {
	codemode.ServeWorker()
	kernel.Main(
		kernel.Bundled{Plugin: telegram.Plugin},
		kernel.Bundled{Plugin: matrix.Plugin},
		kernel.Bundled{Plugin: irc.Plugin},
		kernel.Bundled{Plugin: discord.Plugin},
		kernel.Bundled{Plugin: slack.Plugin},
		kernel.Bundled{Plugin: typesafe.Plugin},
		kernel.Bundled{Plugin: workboard.Plugin, OptIn: true},
		kernel.Bundled{Plugin: codex.Plugin, OptIn: true, Trusted: true},
		kernel.Bundled{Plugin: fleet.Plugin, Base: true, OptIn: true},
		kernel.Bundled{Plugin: openai.Plugin, Base: true},
		kernel.Bundled{Plugin: anthropic.Plugin, Base: true},
		kernel.Bundled{Plugin: ollama.Plugin, Base: true},
		kernel.Bundled{Plugin: offline.Plugin, Base: true},
		kernel.Bundled{Plugin: files.Plugin, Base: true, Trusted: true},
		kernel.Bundled{Plugin: exec.Plugin, Base: true, Trusted: true},
		kernel.Bundled{Plugin: web.Plugin, Base: true},
		kernel.Bundled{Plugin: memory.Plugin, Base: true},
		kernel.Bundled{Plugin: skills.Plugin, Base: true, Trusted: true},
		kernel.Bundled{Plugin: sessions.Plugin, Base: true},
		kernel.Bundled{Plugin: message.Plugin, Base: true},
		kernel.Bundled{Plugin: gateway.Plugin, Base: true},
		kernel.Bundled{Plugin: cron.Plugin, Base: true},
		kernel.Bundled{Plugin: heartbeat.Plugin, Base: true},
		kernel.Bundled{Plugin: mcp.Plugin, Base: true, Trusted: true},
		kernel.Bundled{Plugin: codemode.Plugin, Base: true},
		kernel.Bundled{Plugin: bubblewrap.Plugin, Base: true, Trusted: true},
		kernel.Bundled{Plugin: docker.Plugin, Base: true, Trusted: true},
		kernel.Bundled{Plugin: environments.Plugin, Base: true, Trusted: true},
		kernel.Bundled{Plugin: ssh.Plugin, Base: true},
		kernel.Bundled{Plugin: command.Plugin, Base: true, Trusted: true},
		kernel.Bundled{Plugin: controlui.Plugin, Base: true},
		kernel.Bundled{Plugin: desktop.Plugin, Base: true, Trusted: true},
	)
}
