package ledger

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/chela/chela/sdk/plainjson"
)

// signingContext keeps a signature from meaning anything outside a ledger.
const signingContext = "chela-ledger-v1:"

// CheckpointEvery says that every entry whose number is a multiple of it is signed.
const CheckpointEvery = 256

// MaxLine is more than any line's length in bytes.
const MaxLine = 1 << 20

// origin stands for the hash before the first entry.
const origin = "0000000000000000000000000000000000000000000000000000000000000000"

// Mark names one entry, and through the chain all before it. It is written "SEQ:HASH".
type Mark struct {
	Seq  int64
	Hash string
}

func (m Mark) String() string { return strconv.FormatInt(m.Seq, 10) + ":" + m.Hash }

// MarshalText implements encoding.TextMarshaler.
func (m Mark) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler. The zero Mark is "0:".
func (m *Mark) UnmarshalText(text []byte) (err error) {
	if *m = (Mark{}); string(text) == m.String() {
		return nil
	}
	seq, hash, _ := strings.Cut(string(text), ":")
	m.Hash = strings.ToLower(hash)
	if m.Seq, err = strconv.ParseInt(seq, 10, 64); err != nil || m.Seq < 1 || !isHex(m.Hash, sha256.Size) {
		return errors.New("want SEQ:HASH, as chela ledger verify prints it")
	}
	return nil
}

func isHex(text string, size int) bool {
	return len(text) == 2*size && strings.Trim(text, "0123456789abcdef") == ""
}

// Draft is a record that has been encoded, and has no place in a chain yet.
type Draft struct {
	record Record
	// fields is the record's JSON without the braces.
	fields string
}

// NewDraft encodes a record. One of a signed kind must have its Key set.
func NewDraft(r Record) (Draft, error) {
	r.Seq, r.Prev, r.Hash, r.Sig = 0, "", "", ""
	out, err := plainjson.Marshal(&r)
	if err != nil {
		return Draft{}, err
	}
	return Draft{r, escapeInvisible(string(out[1 : len(out)-1]))}, nil
}

// escapeInvisible makes compact JSON safe to print: the encoder lets through C1 controls and
// bidirectional marks, which a terminal obeys.
func escapeInvisible(text string) string {
	if !strings.ContainsFunc(text, invisible) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if !invisible(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

func invisible(r rune) bool {
	const brailleBlank = 0x2800
	return r > '~' && (r == brailleBlank ||
		unicode.In(r, unicode.Cc, unicode.Cf, unicode.Z, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point))
}

// Seal places the record after another, or first if after is zero. Only a signed kind needs the key.
// The hash covers the very bytes that come before it in the line, so that a verifier needs no
// canonical form of JSON.
func (d Draft) Seal(after Mark, key ed25519.PrivateKey) Record {
	r := d.record
	if r.Seq, r.Prev = after.Seq+1, after.Hash; after.Seq == 0 {
		r.Prev = origin
	}
	body := fmt.Sprintf(`{"seq":%d,"prev":%q,%s`, r.Seq, r.Prev, d.fields)
	r.Hash = hashOf(body)
	if r.Kind.Signed() {
		r.Sig = hex.EncodeToString(ed25519.Sign(key, []byte(signingContext+r.Hash)))
	}
	r.Line = body + r.trailer()
	return r
}

func (r *Record) trailer() string {
	if r.Kind.Signed() {
		return `,"hash":"` + r.Hash + `","sig":"` + r.Sig + `"}`
	}
	return `,"hash":"` + r.Hash + `"}`
}

// Mark names the record.
func (r *Record) Mark() Mark { return Mark{r.Seq, r.Hash} }

func hashOf(body string) string {
	sum := sha256.Sum256([]byte(body))
	return hex.EncodeToString(sum[:])
}

// Parse reads a line, and checks neither its hash nor its signature.
func Parse(line string) (Record, error) {
	r := Record{Line: line}
	err := json.Unmarshal([]byte(line), &r)
	return r, err
}

// intact reports whether a line is what was hashed.
func (r *Record) intact() bool {
	body, ok := strings.CutSuffix(r.Line, r.trailer())
	return ok && hashOf(body) == r.Hash
}

func (r *Record) signatureHolds() bool {
	if !isHex(r.Key, ed25519.PublicKeySize) || !isHex(r.Sig, ed25519.SignatureSize) {
		return false
	}
	key, _ := hex.DecodeString(r.Key)
	sig, _ := hex.DecodeString(r.Sig)
	return ed25519.Verify(key, []byte(signingContext+r.Hash), sig)
}
