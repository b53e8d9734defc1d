package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/chela/chela/kernel/internal/config/json5"
	"github.com/chela/chela/kernel/internal/identity"
)

// resolveChannels builds each channel's accounts, with their inherited settings.
func (l *loader) resolveChannels(s *Snapshot) {
	l.resolveMentions(s)
	// Owners and approvers are written to as well as recognised, so they need ids that a plugin takes.
	for i, owner := range s.Commands.OwnerAllowFrom {
		if channel, id, ok := strings.Cut(strings.TrimSpace(owner), ":"); ok {
			channel = strings.ToLower(channel)
			s.Commands.OwnerAllowFrom[i] = channel + ":" + identity.Canonical(channel, id)
		}
	}
	section := s.tree.get("channels")
	resolved := section.clone()
	s.Channels = map[string]*Channel{}
	for id, own := range section.all() {
		if id == "defaults" || own.ignored {
			continue
		}
		on := own.get("enabled").scalar() != "false"
		shared := l.readSecretFiles(id, merge(section.get("defaults"), own, topLevel).with(nil, "accounts"), on)
		channel, accounts := &Channel{ID: id}, own.implied(json5.Object, "")
		for name, n := range accountsOf(own, shared).all() {
			if !l.spend(n, shared.weight()) {
				break
			}
			written := n
			n = merge(shared, l.readSecretFiles(id, n, on && n.get("enabled").scalar() != "false"), topLevel)
			n = l.login(id, name, written, n).with(loopBudget(section.get("defaults"), own, written), "botLoopProtection")
			if !on {
				n = n.with(own.get("enabled"), "enabled")
			}
			n = inheritRooms(id, l.restrictAccount(s, id, l.admitGroups(id, l.resolveRooms(id, n))))
			account := &Account{ID: name}
			l.decode(n, documentShape().at("channels", id, "accounts", name), account)
			approvers := account.ExecApprovals.Approvers
			for i := range approvers {
				approvers[i] = identity.Canonical(id, approvers[i])
			}
			if id == "irc" && !account.NameMatching {
				// A request must not go to whoever holds a nick.
				account.ExecApprovals.Approvers = slices.DeleteFunc(approvers, func(a string) bool { return !isID(id, a, false) })
			}
			if l.checkDMPolicy(account, n); account.Enabled {
				l.checkSenders(s, id, n)
			}
			accounts.set(name, n)
			channel.Accounts = append(channel.Accounts, account)
			channel.Enabled = channel.Enabled || account.Enabled
		}
		l.commandGroups(s, id)
		s.Channels[id] = channel
		resolved.set(id, shared.with(accounts, "accounts"))
	}
	if section != nil {
		s.tree = s.tree.with(resolved, "channels")
	}
}

// accountsOf returns a channel's accounts. The channel itself is the default account when it lists
// none, or when it has a token that none of them uses.
func accountsOf(channel, shared *node) *node {
	listed := channel.get("accounts")
	if listed == nil || listed.ignored {
		listed = &node{kind: json5.Object}
	}
	spare := listed.size() == 0
	for _, key := range []string{"botToken", "token", "accessToken"} {
		inherits := func(name string) bool { return listed.get(name, key) == nil && listed.get(name, "tokenFile") == nil }
		spare = spare || shared.get(key) != nil && !slices.ContainsFunc(listed.keys, inherits)
	}
	if !spare || listed.get(DefaultAccount) != nil {
		return listed
	}
	return merge(listed.implied(json5.Object, "").with(channel.implied(json5.Object, ""), DefaultAccount), listed, topLevel)
}

// loopBudget merges the botLoopProtection of ever narrower sections, key by key.
func loopBudget(sections ...*node) (budget *node) {
	for _, section := range sections {
		budget = merge(budget, section.get("botLoopProtection"), topLevel)
	}
	return budget
}

// inheritRooms gives each room what it takes from the "*" room, else from the account.
func inheritRooms(channel string, account *node) *node {
	rooms := account.get("groups")
	if rooms.size() == 0 {
		return account
	}
	resolved := rooms.clone()
	for id, room := range rooms.all() {
		inherit := func(key string, last *node) { room = room.with(cmp.Or(room.get(key), rooms.get("*", key), last), key) }
		inherit("requireMention", account.get("requireMention"))
		inherit("allowBots", nil)
		inherit("systemPrompt", nil)
		if channel == "slack" || channel == "irc" {
			inherit("allowFrom", nil)
		}
		resolved.set(id, room.with(loopBudget(account, rooms.get("*"), room), "botLoopProtection"))
	}
	return account.with(resolved, "groups")
}

func (l *loader) checkDMPolicy(account *Account, n *node) {
	switch {
	case !account.Enabled:
	case account.DMPolicy == "open" && !slices.Contains(account.AllowFrom, "*"):
		l.warn(n.get("dmPolicy"), `"open" admits everyone only when allowFrom has "*"; add it, or choose another policy`)
	case account.DMPolicy == "allowlist" && len(account.AllowFrom) == 0:
		l.warn(n.get("dmPolicy"), "allowFrom is empty, so every direct message is dropped; list the senders there")
	}
}
