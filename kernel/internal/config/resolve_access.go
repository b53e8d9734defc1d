package config

import (
	"strings"

	"github.com/chela/chela/kernel/internal/config/json5"
	"github.com/chela/chela/kernel/internal/identity"
)

// This file puts the members of an access group in place of each entry that names it, so that the
// rest of the kernel, the audit and the channel's plugin see only senders.

const staticGroup = "message.senders"

// accessGroup is a list of senders with a name. Members is keyed by channel id, or "*" for all.
type accessGroup struct {
	Type    string              `json:"type"`
	Members map[string][]string `json:"members" cfg:"loose"`
}

func groupNamed(entry string) (name string, ok bool) {
	name, ok = strings.CutPrefix(strings.TrimSpace(entry), "accessGroup:")
	return strings.TrimSpace(name), ok
}

// admitGroups expands the lists that admit senders to an account and its rooms.
func (l *loader) admitGroups(channel string, account *node) *node {
	for _, key := range []string{"allowFrom", "groupAllowFrom"} {
		account = account.with(l.expandGroups(channel, account.get(key)), key)
	}
	if account.get("groups").size() == 0 {
		return account
	}
	rooms := account.get("groups").clone()
	for id, room := range rooms.all() {
		rooms.set(id, room.with(l.expandGroups(channel, room.get("allowFrom")), "allowFrom"))
	}
	return account.with(rooms, "groups")
}

// commandGroups expands the list of commands.allowFrom that applies on a channel.
func (l *loader) commandGroups(s *Snapshot, channel string) {
	list := s.tree.get("commands", "allowFrom", channel)
	if list == nil {
		list = s.tree.get("commands", "allowFrom", "*")
	}
	if expanded := l.expandGroups(channel, list); expanded != list {
		var senders []string
		l.decode(expanded, documentShape().at("commands", "allowFrom", channel), &senders)
		s.Commands.AllowFrom[channel] = senders
	}
}

// expandGroups returns the list itself if no group in it has members. An entry that stands for
// nobody is kept, since an empty list can mean that there is no restriction.
func (l *loader) expandGroups(channel string, list *node) *node {
	expanded, changed := list.implied(json5.Array, ""), false
	for _, entry := range list.all() {
		before := expanded.size()
		for _, member := range l.membersOf(channel, entry) {
			if !l.spend(entry, member.weight()) {
				return list
			}
			expanded.push(member)
			changed = true
		}
		if expanded.size() == before {
			expanded.push(entry)
		}
	}
	if !changed {
		return list
	}
	return expanded
}

func (l *loader) membersOf(channel string, entry *node) (members []*node) {
	name, ok := groupNamed(entry.scalar())
	switch group := l.checked.get("accessGroups", name); {
	case !ok:
	case group == nil:
		l.warn(entry, "matches nobody, since accessGroups has no group of that name")
	case group.get("type").scalar() != staticGroup:
		l.warn(entry, "matches nobody, since Chela reads only groups whose type is %q; list the members in such a group", staticGroup)
	default:
		for _, key := range []string{channel, "*"} {
			for _, member := range group.get("members", key).all() {
				if _, nested := groupNamed(member.scalar()); nested || identity.Canonical(channel, member.scalar()) == "*" {
					l.warn(member, "matches nobody, since a group holds neither other groups nor a wildcard; list each sender")
				} else {
					members = append(members, member)
				}
			}
		}
	}
	return members
}

// refuseGroups warns of the groups in lists that give more than the right to talk.
func (l *loader) refuseGroups(lists ...*node) {
	for _, list := range lists {
		for _, entry := range list.all() {
			if _, ok := groupNamed(entry.scalar()); ok {
				l.warn(entry, "matches nobody, since an access group makes no owner, approver or elevated sender; list each one here")
			}
		}
	}
}
