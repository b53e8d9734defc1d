package delivery

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/chela/chela/kernel/internal/identity"
	"github.com/chela/chela/kernel/internal/sandbox"
	"github.com/chela/chela/kernel/internal/session"
	"github.com/chela/chela/kernel/internal/turn"
	pluginv1 "github.com/chela/chela/proto/chela/plugin/v1"
)

const (
	// inboundFolder is relative to the agent's working folder. Past maxInboundBytes its oldest files go.
	inboundFolder   = "media/inbound"
	maxInboundBytes = 1 << 30
	maxFiles        = 10
	maxRefBytes     = 4 << 10
	maxNameRunes    = 48
	downloadTimeout = 2 * time.Minute
	// maxImageBytes is 5 MiB in base64, the least that a hosted model takes. maxImagesBytes is for one message.
	maxImageBytes  = 15 << 18
	maxImagesBytes = 8 << 20
)

// attach notes a message's files. They stay with the service until the message's turn.
func (m *message) attach(attachments []*pluginv1.Attachment) {
	for _, a := range attachments {
		if len(m.Attachments) < maxFiles && len(a.GetRef()) <= maxRefBytes {
			m.Attachments = append(m.Attachments, turn.Attachment{Name: safeName(a.GetName()), Size: a.GetSize(), Ref: a.GetRef()})
		}
	}
	if left := len(attachments) - len(m.Attachments); left > 0 {
		m.Text += fmt.Sprintf("\n[%d more attachments were not taken.]", left)
	}
}

// safeName makes a sender's name for a file harmless in a path and in a shell. It keeps the end, for the extension.
func safeName(name string) string {
	runes := []rune(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, name))
	return cmp.Or(string(runes[max(0, len(runes)-maxNameRunes):]), "file")
}

// withFiles fetches a request's attachments, and tells the model where each is or why it is missing.
func (s *Service) withFiles(ctx context.Context, request turn.Request) turn.Request {
	room := maxImagesBytes
	for i, a := range request.Attachments {
		// The name is the same after a restart, and never one that the sender chose, such as AGENTS.md.
		sum := sha256.Sum256(fmt.Append(nil, request.RunID, i))
		name := fmt.Sprintf("%x-%s", sum[:4], a.Name)
		note, image, err := s.fetch(ctx, request, a, name, min(room, maxImageBytes))
		if err != nil {
			reason := s.Redactor.Current().String(err.Error())
			s.Log.Warn("cannot fetch an attachment", "channel", request.Conversation.Channel, "session", request.SessionKey, "error", reason)
			note = fmt.Sprintf("[Attached: %s, which could not be fetched: %s]", a.Name, reason)
		} else if image.Data != nil {
			request.Images, room = append(request.Images, image), room-len(image.Data)
		}
		request.Text = strings.TrimPrefix(request.Text+"\n"+note, "\n")
	}
	return request
}

func (s *Service) fetch(ctx context.Context, request turn.Request, a turn.Attachment, name string, imageLimit int) (note string, image session.Image, _ error) {
	snap := s.Config()
	limit, err := s.mediaLimit(request.AgentID, request.Conversation)
	if err != nil {
		return "", image, err
	}
	if a.Size > limit {
		return "", image, tooLarge(limit)
	}
	run := identity.Run{AgentID: request.AgentID, SessionKey: request.SessionKey}
	if sandbox.WorkerOf(snap, run).ID != "" {
		image, err = s.fetchImage(ctx, request.Conversation, a, limit, imageLimit)
		return fmt.Sprintf("[Attached: %s, which is shown to you and is not saved]", a.Name), image, err
	}
	dir, err := sandbox.OpenFolder(snap, run, inboundFolder)
	if err != nil {
		return "", image, fmt.Errorf("cannot open %s: %w", inboundFolder, err)
	}
	defer dir.Close()
	prune(dir, maxInboundBytes-limit)
	_ = dir.Remove(name) // A gateway that went down may have left half of it.
	file, err := dir.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", image, err
	}
	defer file.Close()
	size, err := s.download(ctx, request.Conversation, a.Ref, file, limit)
	if err != nil {
		_ = dir.Remove(name)
		return "", image, err
	}
	// What a file is said to be does not count: a provider refuses a whole request for one false image.
	mediaType := sniff(file)
	note = fmt.Sprintf("[Attached: %s/%s (%s, %d bytes)", inboundFolder, name, mediaType, size)
	switch {
	case !showable(mediaType):
	case size > int64(imageLimit):
		note += ", too large to show you"
	default:
		image.MediaType = mediaType
		image.Data, err = io.ReadAll(io.NewSectionReader(file, 0, size))
	}
	return note + "]", image, err
}

// fetchImage is for a session on a cloud worker, which has no folder here to keep a file in.
func (s *Service) fetchImage(ctx context.Context, from identity.Conversation, a turn.Attachment, limit int64, imageLimit int) (image session.Image, _ error) {
	file, err := os.CreateTemp("", "chela-image")
	if err != nil {
		return image, err
	}
	defer file.Close()
	_ = os.Remove(file.Name()) // It lasts while it is open.
	size, err := s.download(ctx, from, a.Ref, file, limit)
	if image.MediaType = sniff(file); err != nil {
		return image, err
	} else if !showable(image.MediaType) || size > int64(imageLimit) {
		return image, errors.New("this session is on a cloud worker, to which no file is carried, and it is not an image that is small enough to show you")
	}
	image.Data, err = io.ReadAll(io.NewSectionReader(file, 0, size))
	return image, err
}

func showable(mediaType string) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mediaType)
}

func (s *Service) download(ctx context.Context, from identity.Conversation, ref string, into *os.File, limit int64) (size int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	for failures := 0; ; failures++ {
		var a *account
		if !s.await(ctx, func() bool { a = s.connectedAccount(from); return a != nil }) {
			return 0, errors.New("the account is not connected")
		}
		stream, err := pluginv1.NewChannelServiceClient(a.plugin).Download(ctx, &pluginv1.DownloadRequest{Account: a.account, Ref: ref})
		if err == nil {
			size, err = io.Copy(io.NewOffsetWriter(into, 0), io.LimitReader(pluginv1.ReadChunks(stream.Recv), limit+1))
		}
		switch {
		case size > limit:
			return 0, tooLarge(limit)
		case err == nil:
			return size, into.Truncate(size)
		case failures == 2 || !pause(ctx, backoff(2*failures)):
			return 0, errors.New(a.plugin.Sentence(err))
		}
	}
}

func (s *Service) mediaLimit(agentID string, in identity.Conversation) (int64, error) {
	snap := s.Config()
	account, known := snap.Account(in.Channel, in.Account)
	agent, ok := snap.Agent(agentID)
	if !known || !ok {
		return 0, errors.New("the config no longer has the account or the agent")
	}
	return account.MediaLimit(agent), nil
}

func tooLarge(limit int64) error {
	return fmt.Errorf("it is over the limit of %.4g MiB that mediaMaxMb sets", float64(limit)/(1<<20))
}

func sniff(file *os.File) string {
	head := make([]byte, 512)
	n, _ := file.ReadAt(head, 0) // A short file ends early.
	mediaType, _, _ := strings.Cut(http.DetectContentType(head[:n]), ";")
	return mediaType
}

// prune removes the oldest of the files that the gateway saved in a folder, until the rest fit.
func prune(dir *os.Root, room int64) {
	entries, _ := fs.ReadDir(dir.FS(), ".") // What cannot be listed stays.
	var saved []fs.FileInfo
	for _, entry := range entries {
		prefix, _, _ := strings.Cut(entry.Name(), "-")
		if info, err := dir.Lstat(entry.Name()); err == nil && info.Mode().IsRegular() && len(prefix) == 8 && strings.Trim(prefix, "0123456789abcdef") == "" {
			saved = append(saved, info)
		}
	}
	slices.SortFunc(saved, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range saved {
		// Each counts for a block at least, which bounds their number too.
		if room -= max(info.Size(), 64<<10); room < 0 {
			_ = dir.Remove(info.Name())
		}
	}
}
