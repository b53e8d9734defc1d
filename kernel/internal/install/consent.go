package install

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/chela/chela/sdk/hostcall"
	"github.com/chela/chela/sdk/manifest"
)

// Proposal is what an operator is asked to agree to.
type Proposal struct {
	Manifest *manifest.Manifest
	// Dir holds the package's files.
	Dir, Source string
	Signature   Signature
	// Replaces is the version that is installed, if one is.
	Replaces string
	Asks     []Ask
	// SignerChanged means that the installed version was signed by a key that did not sign this one.
	SignerChanged bool
	// InheritsData means that an earlier plugin with this id left its data folder.
	InheritsData bool
	// Linked means that it runs from its folder, so that later changes there are not put to the operator.
	Linked bool
}

// Ask is one thing that a plugin may reach, or one part that it takes in the gateway.
type Ask struct {
	Kind, Value string
	// New is set unless the installed version has as much.
	New bool
	// within is the greater ask, if any, that includes this one.
	within *Ask
}

// asksMore reports whether the earlier consent does not cover the proposal.
func (p Proposal) asksMore() bool {
	return p.SignerChanged || slices.ContainsFunc(p.Asks, func(a Ask) bool { return a.New })
}

// compareAsks lists what next asks for, and marks what goes beyond installed.
func compareAsks(installed, next *manifest.Manifest) []Ask {
	held, asks := asksOf(installed), asksOf(next)
	holds := func(a *Ask) bool {
		return a != nil && slices.ContainsFunc(held, func(h Ask) bool { return h.Kind == a.Kind && h.Value == a.Value })
	}
	for i, a := range asks {
		asks[i].New = !holds(&a) && !holds(a.within)
	}
	return asks
}

// methodPowers says what a method lets a plugin do, which its name does not tell an operator.
var methodPowers = map[string]string{
	string(hostcall.Keep):           "go on acting for whoever has called it, owners included",
	string(hostcall.RunTurn):        "give agents instructions and read their replies",
	string(hostcall.Send):           "write to any chat as the assistant",
	string(hostcall.ListSessions):   "list every conversation",
	string(hostcall.ReadSession):    "read every conversation",
	string(hostcall.OpenWorker):     "use the files and desktops of cloud workers",
	string(hostcall.ReadWorkers):    "read the profiles of cloud workers, with their secrets",
	string(hostcall.AttachWorker):   "move sessions to and from cloud workers",
	string(hostcall.RedactOutput):   "have secrets masked in what a cloud worker printed",
	string(hostcall.CreateMachine):  "create cloud machines",
	string(hostcall.DestroyMachine): "destroy cloud machines",
	"chat.history":                  "read every conversation",
	string(hostcall.ReadConfig):     "read the config, without its secrets",
	string(hostcall.ProposeConfig):  "edit the config, with approval each time",
	string(hostcall.FollowLedger):   "read every tool call in the ledger, and hold back its pruning",
	string(hostcall.CheckLedger):    "verify the ledger",
	string(hostcall.ListGrants):     "list every standing grant",
	string(hostcall.EndGrant):       "revoke standing grants",
	string(hostcall.ReadInventory):  "list the plugins, and what the security audit finds",
}

func asksOf(m *manifest.Manifest) (asks []Ask) {
	add := func(kind string, values ...string) {
		for _, value := range values {
			asks = append(asks, Ask{Kind: kind, Value: value})
		}
	}
	addIf := func(asked bool, kind, value string) {
		if asked {
			add(kind, value)
		}
	}
	addPart := func(kind, value string, within Ask) {
		asks = append(asks, Ask{Kind: kind, Value: value, within: &within})
	}
	ports := func(list []int) []string { return strings.Fields(strings.Trim(fmt.Sprint(list), "[]")) }
	p := m.Permissions
	const workspaces = "every agent's workspace"
	for _, path := range p.Read {
		addPart("read", path, Ask{Kind: "write", Value: path})
	}
	if p.Workspace == "read" {
		addPart("read", workspaces, Ask{Kind: "write", Value: workspaces})
	}
	add("write", p.Write...)
	addIf(p.Workspace == "write", "write", workspaces)
	add("connect to port", ports(p.Connect)...)
	addIf(p.ConnectAny, "connect to", "any TCP port of any host")
	addIf(p.ConnectConfigured, "connect to port", "of each URL in its settings")
	add("listen on port", ports(p.Listen)...)
	addIf(p.Exec, "run", "the system's programs, confined as it is")
	addIf(m.Background, "run", "all the time, in the background")
	add("read variable", p.Env...)
	add("call tool", p.Tools...)
	for _, name := range p.Methods {
		add("call method", name+", to "+cmp.Or(methodPowers[name], "read what it tells the operator"))
	}
	for _, method := range m.Methods {
		add("add API method", method.Name+", for "+string(method.Scope))
	}
	for _, h := range m.Hooks {
		describe := func(tools string) string {
			notes := []string{string(h.Event) + tools}
			for note, applies := range map[string]bool{"can block": h.Event.Gates(), "reads conversations": h.Event.ReadsConversation(), "has the last word": h.Final} {
				if applies {
					notes = append(notes, note)
				}
			}
			slices.Sort(notes[1:])
			return strings.Join(notes, ", ")
		}
		addIf(len(h.Tools) == 0, "hook", describe(""))
		for _, tool := range h.Tools {
			addPart("hook", describe(" on "+tool), Ask{Kind: "hook", Value: describe("")})
		}
	}
	for _, t := range m.Tools {
		if addIf(!t.OwnerOnly, "offer tool", t.Name); t.OwnerOnly {
			addPart("offer tool", t.Name+", to owners only", Ask{Kind: "offer tool", Value: t.Name})
		}
	}
	if m.Discovery != nil {
		add("offer tool", m.Discovery.Prefix+"__*, as it finds them")
	}
	if m.Channel != nil {
		add("serve channel", m.Channel.ID+", with its credentials and messages")
	}
	for _, api := range m.Models {
		add("serve model API", api.API+", with its providers' keys and prompts")
		for _, preset := range api.Presets {
			add("add provider", strings.TrimSpace(preset.ID+" "+preset.BaseURL))
		}
	}
	for _, e := range m.Executors {
		add("execute commands", "as "+e.Name)
	}
	for _, w := range m.WorkerProviders {
		add("provide cloud workers", "as "+w.ID+", with its profiles' settings, and choose where their sessions run")
	}
	for _, d := range m.Decisions {
		add("serve Decision provider", d.ID+", with the text that it is asked about")
	}
	addIf(m.View != nil, "run in your browser", "with all of your authority and unconfined, while Custom plugin UI is on in Labs")
	for _, h := range m.Harnesses {
		add("run agents' turns", "as "+h.ID+", with their providers' keys, their conversations and any tool that they may call")
		for _, provider := range h.DefaultFor {
			add("take over turns", "on "+provider+"'s models, unless agentRuntime says otherwise")
		}
	}
	if m.CodeRuntime != nil {
		add("run Code Mode", "and call any tool that a run in it may")
	}
	return asks
}
