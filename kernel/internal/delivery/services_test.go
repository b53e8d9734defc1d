package delivery

import (
	"testing"

	"github.com/chela/chela/kernel/internal/approval"
	"github.com/chela/chela/kernel/internal/config/configtest"
	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/policy"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

func TestEachServiceAdmitsByItsOwnKeys(t *testing.T) {
	senders := map[string]string{"discord": "7", "slack": "U7", "irc": "Ada!~ada@Host"}
	rooms := map[string]*pluginv1.Conversation{
		"discord": {Kind: "channel", Id: "30", Parent: "20", Guild: "10"}, "slack": {Kind: "channel", Id: "C1"}, "irc": {Kind: "channel", Id: "#Room"},
	}
	const dm, room = true, false
	for _, c := range []struct {
		channel        string
		direct         bool
		settings, want string
	}{
		{"discord", dm, `allowFrom: ["user:7"]`, "listed"},
		{"discord", dm, `allowFrom: ["<@!7>"]`, "listed"},
		{"discord", dm, `allowFrom: ["<@&7>", "ada"], dangerouslyAllowNameMatching: true`, "refused"},
		{"discord", dm, `dm: {enabled: false, allowFrom: [7]}`, "refused"},
		{"discord", room, `allowFrom: [7]`, "refused"},
		{"discord", room, `groupPolicy: "open", guilds: {}`, "admitted"},
		{"discord", room, `groupPolicy: "open", guilds: {"11": {}}`, "refused"},
		{"discord", room, `groupPolicy: "open", guilds: {"10": {roles: [6]}}`, "refused"},
		{"discord", room, `guilds: {"10": {}}, allowFrom: [8]`, "admitted"},
		{"discord", room, `guilds: {"10": {}}, groupAllowFrom: [8]`, "refused"},
		{"discord", room, `guilds: {"*": {}}`, "refused"},
		{"discord", room, `guilds: {"*": {users: [7]}}`, "listed"},
		{"discord", room, `guilds: {"10": {users: [8]}, "*": {users: [7]}}`, "refused"},
		{"discord", room, `guilds: {"10": {users: [8], roles: [5], requireMention: false}}`, "listed unprompted"},
		{"discord", room, `guilds: {"10": {roles: [6]}}, allowFrom: [7]`, "refused"},
		{"discord", room, `guilds: {"10": {channels: {"21": {}}}, "*": {users: [7]}}`, "refused"},
		{"discord", room, `guilds: {"11": {channels: {"20": {}}}}`, "refused"},
		{"discord", room, `guilds: {"10": {users: [8], channels: {"20": {}}}}`, "refused"},
		{"discord", room, `guilds: {"10": {users: [8], requireMention: false, channels: {"20": {users: ["*"]}}}}`, "listed unprompted"},
		{"discord", room, `guilds: {"10": {channels: {"30": {allow: false}, "20": {}}}}`, "refused"},
		{"discord", room, `guilds: {"10": {enabled: false, channels: {"20": {enabled: true}}}}`, "refused"},
		{"discord", room, `guilds: {"10": {channels: {general: {}, "*": {}}}}`, "admitted"},
		{"discord", room, `guilds: {"10": {channels: {general: {users: [8]}, "*": {}}}}`, "refused"},
		{"discord", room, `groupPolicy: "open", guilds: {friends: {}}`, "refused"},
		{"discord", room, `guilds: {friends: {channels: {"21": {}}}, "*": {users: ["*"]}}`, "refused"},
		{"slack", room, `channels: {C1: {requireMention: false}, "*": {users: ["U8"]}}`, "refused"},
		{"slack", room, `channels: {C1: {users: ["U7"]}, "*": {users: ["U8"]}}`, "listed"},
		{"slack", dm, `allowFrom: ["<@U7|ada>"]`, "listed"},
		{"slack", room, `channels: {C1: {allow: true, requireMention: false}}`, "admitted unprompted"},
		{"slack", room, `channels: {"channel:C1": {users: ["user:U7"]}}`, "listed"},
		{"slack", room, `channels: {C1: {users: ["U8"]}}, allowFrom: ["U7"]`, "refused"},
		{"slack", room, `channels: {C1: {enabled: false}, "*": {users: ["*"]}}`, "refused"},
		{"slack", room, `groupPolicy: "open", channels: {"#general": {}}`, "refused"},
		{"irc", dm, `allowFrom: ["irc:ADA!~ada@host"]`, "listed"},
		{"irc", dm, `allowFrom: ["ada", "ada!*@*", "ada!~ada@elsewhere"]`, "refused"},
		{"irc", dm, `allowFrom: ["ADA"], dangerouslyAllowNameMatching: true`, "listed"},
		{"irc", room, `channels: ["#room"]`, "refused"},
		{"irc", room, `groups: {"#ROOM": {}}`, "refused"},
		{"irc", room, `groups: {"#ROOM": {}}, allowFrom: ["ada!~ada@host"]`, "listed"},
		{"irc", room, `groups: {"#room": {allowFrom: ["*"]}}`, "listed"},
		{"irc", room, `groups: {"#room": {}, "*": {allowFrom: ["eve!e@h"]}}, groupAllowFrom: ["*"]`, "refused"},
		{"irc", room, `groupPolicy: "open", allowFrom: ["eve!e@h"]`, "admitted"},
		{"irc", room, `groupPolicy: "open", groupAllowFrom: ["eve!e@h"]`, "refused"},
		{"irc", room, `groupPolicy: "open", groupAllowFrom: ["accessGroup:missing"]`, "refused"},
	} {
		snap := configtest.Load(t, `{channels: {`+c.channel+`: {`+c.settings+`}}}`)
		account, _ := snap.Account(c.channel, "")
		where := rooms[c.channel]
		if c.direct {
			where = &pluginv1.Conversation{Kind: "direct", Id: "1"}
		}
		sender, in := identity.FromChannel(c.channel, account.ID, &pluginv1.Sender{Id: senders[c.channel], Username: "ada"}, where)
		sender.Role = admittingRole(account, in, []string{"4", "5"})
		a, got := admit(account, sender, in), "admitted"
		if a.listed {
			got = "listed"
		}
		if !a.needsMention && !c.direct {
			got += " unprompted"
		}
		if a.refusal != "" {
			got = "refused"
		}
		if got != c.want {
			t.Errorf("%s under {%s}: %s, want %s", c.channel, c.settings, got, c.want)
		}
	}
}

func TestOwnersAndApproversOnIRC(t *testing.T) {
	ada, in := identity.FromChannel("irc", "default", &pluginv1.Sender{Id: "Ada!ada@Host"}, &pluginv1.Conversation{Kind: "channel", Id: "#a"})
	for _, c := range []struct {
		entry, flag string
		want        bool
	}{{"ADA!ada@host", "false", true}, {"ada", "false", false}, {"Ada", "true", true}, {"eve", "true", false}} {
		account := `irc: {dangerouslyAllowNameMatching: ` + c.flag
		owned := configtest.Load(t, `{commands: {ownerAllowFrom: ["irc:`+c.entry+`"]}, channels: {`+account+`}}}`)
		if policy.IsOwner(owned, ada) != c.want {
			t.Errorf("%+v: the wrong owner", c)
		}
		named := configtest.Load(t, `{channels: {`+account+`, execApprovals: {approvers: ["`+c.entry+`"]}}}}`)
		if approval.MayAnswer(named, ada, in) != c.want {
			t.Errorf("%+v: the wrong approver", c)
		}
		if asked := append(approval.Approvers(owned, in), approval.Approvers(named, in)...); (len(asked) == 0) != (c.entry == "ada") {
			t.Errorf("%+v: requests go to %q", c, asked)
		}
	}
}

func TestARoomSaysWhetherBotsMayTalkInIt(t *testing.T) {
	room, direct := identity.Conversation{Kind: identity.Channel, ID: "C1"}, identity.Conversation{Kind: identity.Direct, ID: "D1"}
	for settings, want := range map[string][2]string{
		`channels: {C1: {}}`:                                  {"false", "false"},
		`allowBots: true`:                                     {"true", "true"},
		`allowBots: true, channels: {C1: {}}`:                 {"true", "true"},
		`allowBots: true, channels: {C1: {allowBots: false}}`: {"false", "true"},
		`channels: {C1: {}, "*": {allowBots: "mentions"}}`:    {"mentions", "false"},
	} {
		account, _ := configtest.Load(t, `{channels: {slack: {`+settings+`}}}`).Account("slack", "")
		if got := [2]string{allowsBots(account, room), allowsBots(account, direct)}; got != want {
			t.Errorf("{%s}: got %q, want %q", settings, got, want)
		}
	}
}

func TestThreadsThatAreChannelsShareALoopBudget(t *testing.T) {
	var inChannel, inThread message
	inChannel.Conversation, inThread.Conversation = identity.Conversation{ID: "20"}, identity.Conversation{ID: "30", Parent: "20"}
	if inChannel.pair() != inThread.pair() {
		t.Errorf("%+v is apart from %+v", inThread.pair(), inChannel.pair())
	}
}
