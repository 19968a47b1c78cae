package identity

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"iggy-gateway/internal/filter"
	"iggy-gateway/internal/iggy"
)

// ParseKeys returns the public signing keys of a JWKS. It passes over others, as a provider may list kinds that are newer than the gateway.
func ParseKeys(text []byte) ([]jose.JSONWebKey, error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if json.Unmarshal(text, &set) != nil {
		return nil, errors.New(`is not a JWKS, which is JSON of the form {"keys": […]}`)
	}
	var keys []jose.JSONWebKey
	for _, entry := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(entry) != nil || key.Use != "" && key.Use != "sig" {
			continue
		}
		if public := key.Public(); public.Valid() {
			keys = append(keys, public)
		}
	}
	if keys == nil {
		return nil, errors.New("has no RSA, ECDSA or Ed25519 key for signatures")
	}
	return keys, nil
}

// verify returns the claims of a token that one of the provider's keys has signed.
func (p *provider) verify(ctx context.Context, token *jwt.JSONWebToken) (filter.Claims, error) {
	known := keySet{keys: p.Keys}
	if p.remote != nil {
		known = p.remote.current(ctx)
	}
	claims, signed := known.open(token)
	if !signed && p.remote != nil { // the keys may have rotated
		known = p.remote.newerThan(ctx, known)
		claims, signed = known.open(token)
	}

	header := &token.Headers[0]
	namesKnownKey := slices.ContainsFunc(known.keys, func(key jose.JSONWebKey) bool { return key.KeyID == header.KeyID })
	switch {
	case signed:
		return claims, nil
	case known.failure != nil && !namesKnownKey:
		refusal := iggy.Errorf(iggy.ProviderUnavailable, "The identity provider's keys cannot be fetched, so the token cannot be checked. Retry shortly.")
		refusal.RetryAfter = fetchInterval
		return "", refusal.Because(known.failure)
	default:
		return "", refuse("The token is not signed by any of its issuer's keys.")
	}
}

func (s keySet) open(token *jwt.JSONWebToken) (filter.Claims, bool) {
	header := &token.Headers[0]
	for _, key := range s.keys {
		otherKey := header.KeyID != "" && key.KeyID != "" && key.KeyID != header.KeyID
		otherAlgorithm := key.Algorithm != "" && key.Algorithm != header.Algorithm
		var claims json.RawMessage
		if !otherKey && !otherAlgorithm && token.Claims(key.Key, &claims) == nil {
			return filter.Claims(claims), true
		}
	}
	return "", false
}
