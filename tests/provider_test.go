package tests

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/stretchr/testify/require"
)

// A provider is an issuer of JWTs that a test can rotate, count and take down. tests/browser has one that others wrote.
type provider struct {
	t       testing.TB
	url     string
	down    atomic.Bool
	fetches atomic.Int32

	mu  sync.Mutex
	key jose.JSONWebKey
}

type claims map[string]any

func newKey(t testing.TB, id string) jose.JSONWebKey {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	return jose.JSONWebKey{Key: private, KeyID: id, Algorithm: string(jose.ES256)}
}

func newProvider(t testing.TB) *provider {
	p := &provider{t: t}
	p.rotate()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case p.down.Load():
			w.WriteHeader(502)
		case r.URL.Path == "/.well-known/openid-configuration":
			fmt.Fprintf(w, `{"issuer":"http://%s","jwks_uri":"http://%[1]s/keys"}`, r.Host)
		default:
			p.fetches.Add(1)
			fmt.Fprint(w, p.keys())
		}
	}))
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *provider) rotate() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.key = newKey(p.t, unique("k"))
}

func (p *provider) signingKey() jose.JSONWebKey {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.key
}

// keys returns the JWKS, which also has a kind of key that nobody knows.
func (p *provider) keys() string {
	key := p.signingKey()
	public, _ := json.Marshal(key.Public())
	return fmt.Sprintf(`{"keys":[{"kty":"future"},%s]}`, public)
}

func (p *provider) token(subject string, more ...claims) string {
	return p.signedBy(p.signingKey(), subject, more...)
}

// signedBy leaves out a claim that is nil.
func (p *provider) signedBy(key jose.JSONWebKey, subject string, more ...claims) string {
	p.t.Helper()
	all := map[string]any{"iss": p.url, "aud": "shop", "sub": subject, "exp": time.Now().Add(time.Hour).Unix()}
	for _, others := range more {
		maps.Copy(all, others)
	}
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, nil)
	require.NoError(p.t, err)
	token, err := jwt.Signed(signer).Claims(all).Serialize()
	require.NoError(p.t, err)
	return token
}

// rules returns the part of a file that takes the provider's tokens. Each grant is YAML without its braces and its stream.
func (p *provider) rules(w *world, keys string, grants ...string) string {
	rules := fmt.Sprintf("identity:\n  - issuer: %s\n    audience: shop\n    %s\n    grants:\n", p.url, keys)
	for _, grant := range grants {
		rules += fmt.Sprintf("      - {stream: %s, %s}\n", w.name, grant)
	}
	return rules
}
