package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/config/json5"
	"github.com/chela/chela/kernel/internal/identity"
)

// This file brings each service's way of naming rooms and people to the one form that the kernel
// reads: a map of rooms by id, under groups.

const (
	digits   = "0123456789"
	capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// isID tells an id from a name, on the services whose OpenClaw configs may hold either.
func isID(channel, id string, room bool) bool {
	switch {
	case id == "*":
		return true
	case channel == "discord":
		return strings.Trim(id, digits) == ""
	case channel == "slack":
		return strings.Trim(id, digits+capitals) == ""
	case channel == "irc" && room:
		return strings.IndexAny(id, "#&+!") == 0
	case channel == "irc":
		return strings.Contains(id, "!") && strings.Contains(id, "@") && !strings.ContainsAny(id, "*?")
	}
	return true
}

// resolveRooms keys an account's rooms by id, and adds its guilds to them: "guild/channel" for each
// channel, and "guild/" for the guild itself, which admits only if it lists no channels.
func (l *loader) resolveRooms(channel string, account *node) *node {
	rooms := l.keyByID(channel, account.get("groups"))
	for id, guild := range l.keyByID(channel, account.get("guilds")).all() {
		channels := l.keyByID(channel, guild.get("channels"))
		guild = guild.with(nil, "channels")
		rooms.set(id+"/", guild)
		for key, room := range channels.all() {
			if !l.spend(room, guild.weight()) {
				break
			}
			// Tool rules are not copied, since policy goes on to the guild's where a channel has none.
			room = merge(guild.with(nil, "tools").with(nil, "toolsBySender"), room, topLevel)
			if guild.get("enabled").scalar() == "false" {
				room = switchedOff(room, guild.get("enabled"))
			}
			rooms.set(id+"/"+key, room)
		}
		if channels.size() > 0 {
			rooms.set(id+"/", switchedOff(guild, channels))
		}
	}
	if rooms.size() == 0 {
		return account
	}
	return account.with(rooms, "groups")
}

func switchedOff(room, cause *node) *node {
	return room.with(cause.implied(json5.Bool, "false"), "enabled")
}

// keyByID switches off each entry that is keyed by a name, which anyone could give to a room.
func (l *loader) keyByID(channel string, written *node) *node {
	rooms := written.implied(json5.Object, "")
	var restriction *node
	for key, room := range written.all() {
		id := identity.Canonical(channel, key)
		switch {
		case room.ignored:
			continue
		case rooms.get(id) != nil:
			l.warn(room, "admits nobody, since an earlier key names the same room; keep one")
			room = switchedOff(room, room)
		case !isID(channel, id, true):
			switch {
			case len(room.unset) > 0: // The variable in its key has been reported.
			case channel == "irc":
				l.warn(room, "admits nobody; a channel's name starts with #")
			default:
				l.warn(room, "admits nobody, since Chela does not look up names; key it by its id")
			}
			// A guild's channels are a limit too: it admits in no others.
			if room.get("channels").size() > 0 || findRestriction(written.implied(json5.Object, "").with(room, id)) != nil {
				restriction = room
			}
			room = switchedOff(room, room)
		}
		rooms.set(id, room)
	}
	if rest := rooms.get("*"); rest != nil && restriction != nil {
		l.warn(rest, "admits nobody, since it would lift the limits of %s; key that by its id", FormatPath(restriction.at.segments()))
		rooms.set("*", switchedOff(rest, restriction))
	}
	return rooms
}

// checkSenders warns of the entries that name a sender by something other than an id.
func (l *loader) checkSenders(s *Snapshot, channel string, account *node) {
	nicks := channel == "irc" && account.get("dangerouslyAllowNameMatching").scalar() == "true"
	check := func(at *node, written string) {
		_, group := groupNamed(written) // One that is left has no members here, or has been reported.
		switch id := identity.Canonical(channel, written); {
		case group, isID(channel, id, false), len(at.unset) > 0, nicks && !strings.ContainsAny(id, "!@*?"):
		case channel == "irc":
			l.warn(at, "matches nobody; write the whole nick!user@host, with no wildcard. A bare nick, which anyone can take, needs dangerouslyAllowNameMatching")
		default:
			l.warn(at, "matches nobody, since Chela does not look up names; write the sender's id, which /whoami shows")
		}
	}
	lists := []*node{account.get("allowFrom"), account.get("groupAllowFrom"), account.get("execApprovals", "approvers"), s.tree.get("commands", "allowFrom", channel)}
	for _, room := range account.get("groups").all() {
		lists = append(lists, room.get("allowFrom"), room.get("roles"))
		for key, rule := range room.get("toolsBySender").all() {
			if kind, _, _ := strings.Cut(key, ":"); kind == "accessGroup" {
				l.warn(rule, "matches nobody, since an access group has no tool rules; write one for each sender")
			} else if !slices.Contains([]string{"channel", "e164", "username", "name"}, kind) {
				check(rule, strings.TrimPrefix(key, "id:"))
			}
		}
	}
	for _, list := range lists {
		for _, entry := range list.all() {
			check(entry, entry.scalar())
		}
	}
	l.refuseGroups(s.tree.get("commands", "ownerAllowFrom"), account.get("execApprovals", "approvers"), s.tree.get("tools", "elevated", "allowFrom", channel))
	for _, agent := range s.tree.get("agents", "entries").all() {
		l.refuseGroups(agent.get("tools", "elevated", "allowFrom", channel))
	}
	for _, owner := range s.tree.get("commands", "ownerAllowFrom").all() {
		if strings.HasPrefix(owner.scalar(), channel+":") {
			check(owner, owner.text)
		}
	}
}

// RoomKeys returns the keys of Rooms that could cover a conversation, closest first.
func (a *Account) RoomKeys(in identity.Conversation) []string {
	guild, id := in.Guild, in.ID
	if guild == "" && len(a.Guilds) > 0 {
		// A room that the operator named comes with no guild, unless it is written as guild/channel.
		if before, after, ok := strings.Cut(id, "/"); ok {
			guild, id = before, after
		}
		for _, key := range slices.Sorted(maps.Keys(a.Guilds)) {
			if _, ok := a.Rooms[key+"/"+in.ID]; ok {
				guild = key
			}
		}
	}
	if guild == "" {
		return []string{id, in.Parent, "*"}
	}
	if _, ok := a.Rooms[guild+"/"]; !ok {
		guild = "*"
	}
	guild += "/"
	if in.Parent == "" {
		return []string{id, guild + id, guild + "*", guild, "*"}
	}
	return []string{id, guild + id, in.Parent, guild + in.Parent, guild + "*", guild, "*"}
}

// AnyRoom reports whether a key of Rooms covers rooms that the operator has not named.
func AnyRoom(key string) bool { return key == "*" || key == "*/" || key == "*/*" }
