package auth

import (
	"strconv"
	"strings"
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/pack"
	"iggy-gateway/internal/seal"
)

const (
	// ScopedPrefix starts every scoped token. No personal access token has an underscore.
	ScopedPrefix = "igt_"
	// A token that names a queue has version 2. A gateway that knows only version 1 would let it into every group.
	plainVersion, queueVersion = 1, 2

	// DefaultTokenLife is that of a scoped token whose minter asks for none.
	DefaultTokenLife = 10 * time.Minute
	// LongestTokenLife bounds one that expires.
	LongestTokenLife = 30 * 24 * time.Hour
	// Endless is the life of one that does not.
	Endless time.Duration = -1
)

func purposeOf(version byte) string { return "token v" + strconv.Itoa(int(version)) }

// Tokens seals and opens scoped tokens.
type Tokens struct{ Sealer *seal.Sealer }

// Narrow returns the Principal that a scoped token minted by p stands for.
func (p *Principal) Narrow(scope Scope, life time.Duration, now time.Time) (Principal, error) {
	narrowed := Principal{Login: p.Login, Scope: &scope}
	if err := p.Allows(Administer, Target{}); err != nil {
		return Principal{}, err
	}
	switch {
	case scope.Actions&Consume != 0 && scope.Group == "" && scope.Queue == "":
		return Principal{}, iggy.Invalid(iggy.InvalidField, "group", "or queue is required with the action consume")
	case life != Endless:
		narrowed.Expires = now.Add(life)
	case scope.Actions != Send || scope.Topic == "" || !p.Login.IsToken():
		return Principal{}, iggy.Invalid(iggy.InvalidField, "ttl",
			`can be "never" only for a send-only token for one topic that is minted with a personal access token, whose deletion revokes it`)
	}
	return narrowed, nil
}

// Seal returns the token of a Principal that has a Scope.
func (t Tokens) Seal(p Principal) string {
	var expires uint64
	if !p.Expires.IsZero() {
		expires = uint64(p.Expires.UnixMicro())
	}
	plain := pack.AppendNumbers(nil, expires, uint64(p.Scope.Actions))
	plain = pack.AppendStrings(plain, p.Login.Username, p.Login.Secret, p.Scope.Stream, p.Scope.Topic, p.Scope.Group)
	version := byte(plainVersion)
	if p.Scope.Queue != "" {
		version, plain = queueVersion, pack.AppendStrings(plain, p.Scope.Queue)
	}
	// Padding keeps the token's length from giving away the password's.
	const block = 128
	plain = append(plain, make([]byte, block-len(plain)%block)...)
	return string(pack.AppendText([]byte(ScopedPrefix), t.Sealer.Seal([]byte{version}, purposeOf(version), plain)))
}

// Open returns the Principal of a bearer token: a scoped one that is still good at now, or else a personal access token.
// It does not ask Iggy whether the login is good.
func (t Tokens) Open(token string, now time.Time) (Principal, error) {
	text, scoped := strings.CutPrefix(token, ScopedPrefix)
	if !scoped {
		return Principal{Login: iggy.Credential{Secret: token}}, nil
	}
	version, sealed, ok := pack.Open(text)
	if !ok {
		return Principal{}, iggy.Errorf(iggy.InvalidToken, "The token was altered or cut short. Pass it exactly as it was given.")
	}
	if version != plainVersion && version != queueVersion {
		return Principal{}, iggy.Errorf(iggy.InvalidToken, "The token has version %d, and this gateway reads up to version %d. Mint a new one.", version, queueVersion)
	}
	plain, _ := t.Sealer.Open(purposeOf(version), sealed) // nothing, if it does not open
	fields := pack.Reader{Rest: plain}
	expires := int64(fields.Uint64())
	p := Principal{Scope: &Scope{Actions: Action(fields.Uint32())}}
	p.Login = iggy.Credential{Username: fields.Text(), Secret: fields.Text()}
	p.Scope.Stream, p.Scope.Topic, p.Scope.Group = fields.Text(), fields.Text(), fields.Text()
	if version == queueVersion {
		p.Scope.Queue = fields.Text()
	}
	if fields.Failed {
		return Principal{}, iggy.Errorf(iggy.InvalidToken, "The token was altered, or sealed with a secret that this gateway does not have. Mint a new one.")
	}
	if expires != 0 {
		p.Expires = time.UnixMicro(expires)
	}
	return p, p.CheckExpiry(now)
}
