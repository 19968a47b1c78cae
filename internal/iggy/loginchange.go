package iggy

// A LoginChange says whose credentials may have stopped working, or have other rights. Replicas send it to each other as JSON.
type LoginChange struct {
	// UserName is empty if UserID names the user.
	UserName string `json:"user_name,omitempty"`
	UserID   uint32 `json:"user_id"`
	// OnlyTokens is true if logins by password are not affected.
	OnlyTokens bool `json:"only_tokens,omitempty"`
}

// ChangeOfUser returns the LoginChange that affects all the credentials of a user.
func ChangeOfUser(user Identifier) LoginChange {
	return LoginChange{UserName: user.name, UserID: user.number}
}

// Affects reports whether a credential of a user has to be checked again.
func (c LoginChange) Affects(user *User, credential Credential) bool {
	changed := Identifier{name: c.UserName, number: c.UserID}
	return changed.Matches(user.ID, user.Name) && (credential.IsToken() || !c.OnlyTokens)
}
