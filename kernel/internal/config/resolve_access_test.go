package config_test

import "testing"

func TestAccessGroupsStandForTheirMembers(t *testing.T) {
	s := load(t, setUp(t, files{mainFile: `{
		accessGroups: {
			ops: {type: "message.senders", members: {"*": [1], telegram: [2, "*"], discord: ["discord:3", "accessGroup:ops"]}},
			away: {type: "message.senders", members: {slack: ["U4"]}},
			audience: {type: "discord.channelAudience", members: {discord: [5]}},
		},
		commands: {allowFrom: {"*": ["accessGroup:ops"]}, ownerAllowFrom: ["accessGroup:ops"]},
		tools: {elevated: {allowFrom: {discord: ["accessGroup:ops"]}}},
		channels: {
			telegram: {allowFrom: [9, "accessGroup:ops"], groupAllowFrom: ["accessGroup:away"], execApprovals: {approvers: ["accessGroup:ops"]}},
			discord: {allowFrom: ["accessGroup:audience", "accessGroup:opz"], guilds: {"10": {users: ["accessGroup:ops"], channels: {"20": {}}}}},
		},
	}`}))
	telegram, _ := s.Account("telegram", "")
	discord, _ := s.Account("discord", "")
	equal(t, "allowFrom", telegram.AllowFrom, []string{"9", "2", "1"})
	equal(t, "a group with nobody on the channel", telegram.GroupAllowFrom, []string{"accessGroup:away"})
	equal(t, "approvers", telegram.ExecApprovals.Approvers, []string{"accessGroup:ops"})
	equal(t, "groups that cannot be read", discord.AllowFrom, []string{"accessGroup:audience", "accessGroup:opz"})
	equal(t, "a guild's channel", discord.Rooms["10/20"].AllowFrom, []string{"discord:3", "1"})
	equal(t, "commands", s.Commands.AllowFrom, map[string][]string{"*": {"accessGroup:ops"}, "telegram": {"2", "1"}, "discord": {"discord:3", "1"}})
	want := [][]string{
		{"members.telegram[1]", "wildcard"}, {"members.discord[1]", "other groups"}, {"ownerAllowFrom[0]", "no owner"}, {"elevated.allowFrom.discord[0]", "elevated sender"},
		{"approvers[0]", "approver"}, {"discord.allowFrom[0]", "message.senders"}, {"discord.allowFrom[1]", "no group of that name"},
	}
	for _, parts := range want {
		mentions(t, s.Warnings, parts...)
	}
	equal(t, "warnings", len(s.Warnings), len(want))
}
