package chat

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"

	"github.com/chela/chela/sdk"
)

// Digest names a list of strings in a way that is safe in a path, a URL or a service's id field.
func Digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:12])
}

// StateDir returns the folder, within the plugin's own, of the account that the strings identify.
func StateDir(ctx context.Context, identity ...string) string {
	return filepath.Join(sdk.HostFrom(ctx).DataDir(), Digest(identity...))
}
