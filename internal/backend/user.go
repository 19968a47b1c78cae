package backend

import (
	"cmp"
	"context"
	"math"
	"slices"

	"iggy-gateway/internal/backend/conn"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

func errNoUser(id iggy.Identifier) *iggy.Error {
	return iggy.Errorf(iggy.UserNotFound, "User %s does not exist.", id)
}

func errNoToken(name string) *iggy.Error {
	return iggy.Errorf(iggy.TokenNotFound, "You have no token named %q.", name)
}

// Users lists users in id order, without their permissions.
func (a Admin) Users(ctx context.Context) ([]iggy.User, error) {
	cmd := &wire.GetUsers{}
	err := a.do(ctx, onServer(cmd))
	sortByID(cmd.Reply, func(u *iggy.User) uint32 { return u.ID })
	return cmd.Reply, err
}

// GetUser returns a user with its permissions.
func (a Admin) GetUser(ctx context.Context, id iggy.Identifier) (*iggy.User, error) {
	cmd := &wire.GetUser{User: id}
	r := onServer(cmd)
	if err := a.do(ctx, r); err != nil {
		return nil, recode(err, errNoUser(id))
	}
	if !id.Matches(cmd.Reply.ID, cmd.Reply.Name) { // on 0.0 a former name still finds the user
		return nil, errNoUser(id)
	}
	tidyGrants(r.link.Server, cmd.Reply.Permissions)
	return &cmd.Reply, nil
}

// CreateUser creates a user with the name, status and permissions of u.
func (a Admin) CreateUser(ctx context.Context, u iggy.User, password string) (*iggy.User, error) {
	srv, err := a.server(ctx)
	if err != nil {
		return nil, err
	}
	cmd := &wire.CreateUser{Name: u.Name, Password: password, Status: u.Status, Permissions: padGrants(srv, u.Permissions)}
	if err := a.do(ctx, onServer(cmd)); err != nil {
		return nil, err
	}
	if !srv.Has(conn.CallerPicksIDs) {
		tidyGrants(srv, cmd.Reply.Permissions)
		return &cmd.Reply, nil
	}
	id, _ := iggy.Name(u.Name)     // the guard has checked it
	if u.Status == iggy.Inactive { // 0.0.33 creates every user active
		if _, err := afterWrite(0, a.UpdateUser(ctx, id, "", u.Status)); err != nil {
			return nil, err
		}
	}
	return afterWrite(a.GetUser(ctx, id))
}

// changeUser runs a change to a user. Whoever is logged in as that user must then prove its credential again.
func (a Admin) changeUser(ctx context.Context, id iggy.Identifier, cmd wire.Command) error {
	err := a.do(context.WithoutCancel(ctx), onServer(cmd))
	if err == nil || iggy.InDoubt(err) {
		a.backend.afterLoginChange(iggy.ChangeOfUser(id))
	}
	return recode(err, errNoUser(id))
}

// UpdateUser renames, activates or deactivates a user. A zero name or status stays as it is.
func (a Admin) UpdateUser(ctx context.Context, id iggy.Identifier, name string, status iggy.UserStatus) error {
	return a.changeUser(ctx, id, &wire.UpdateUser{User: id, Name: name, Status: status})
}

// DeleteUser deletes a user.
func (a Admin) DeleteUser(ctx context.Context, id iggy.Identifier) error {
	return a.changeUser(ctx, id, &wire.DeleteUser{User: id})
}

// ChangePassword sets a user's password. Iggy wants the current one even from an administrator.
func (a Admin) ChangePassword(ctx context.Context, id iggy.Identifier, current, next string) error {
	return a.changeUser(ctx, id, &wire.ChangePassword{User: id, Current: current, New: next})
}

// SetPermissions replaces a user's permissions.
func (a Admin) SetPermissions(ctx context.Context, id iggy.Identifier, p *iggy.Permissions) error {
	srv, err := a.server(ctx)
	if err != nil {
		return err
	}
	return a.changeUser(ctx, id, &wire.SetPermissions{User: id, Permissions: padGrants(srv, p)})
}

// Tokens lists the user's personal access tokens by name.
func (a Admin) Tokens(ctx context.Context) ([]iggy.AccessToken, error) {
	cmd := &wire.GetTokens{}
	err := a.do(ctx, onServer(cmd))
	slices.SortFunc(cmd.Reply, func(a, b iggy.AccessToken) int { return cmp.Compare(a.Name, b.Name) })
	return cmd.Reply, err
}

// CreateToken mints a personal access token that lasts for lifetime microseconds, or iggy.Unlimited.
func (a Admin) CreateToken(ctx context.Context, name string, lifetime uint64) (string, error) {
	if srv, err := a.server(ctx); err != nil {
		return "", err
	} else if srv.Has(conn.CountsWholeSeconds) && lifetime != iggy.Unlimited { // whole seconds, and 0 would be endless
		lifetime = min(max(lifetime, 1e6), math.MaxUint32*1e6)
	}
	// A busy server has the command repeated, and then a name that was taken before cannot be told from one that it has just taken.
	if tokens, err := a.Tokens(ctx); err == nil && slices.ContainsFunc(tokens, func(t iggy.AccessToken) bool { return t.Name == name }) {
		return "", iggy.Errorf(iggy.TokenExists, "You have a token with this name. Delete it first, or choose another name.")
	}
	cmd := &wire.CreateToken{Name: name, Lifetime: lifetime}
	r := onServer(cmd)
	err := a.do(ctx, r)
	if r.Numbered && iggy.CodeOf(err) == iggy.TokenExists { // which is how the server answers a repeat, since it keeps no secret
		return "", iggy.Errorf(iggy.OutcomeUnknown, "The token may have been created, but its secret was lost on the way. Delete it and create it again.")
	}
	if err != nil {
		return "", err
	}
	// If the user was replaced since the check before the write, the token is its successor's and must stay unknown.
	if err := a.ConfirmUser(ctx); err != nil {
		return afterWrite("", err)
	}
	return cmd.Reply, nil
}

// DeleteToken deletes one of the user's personal access tokens.
func (a Admin) DeleteToken(ctx context.Context, name string) error {
	err := a.do(context.WithoutCancel(ctx), onServer(&wire.DeleteToken{Name: name}))
	if err == nil || iggy.InDoubt(err) {
		a.backend.afterLoginChange(iggy.LoginChange{UserID: a.UserID(), OnlyTokens: true})
	}
	return recode(err, errNoToken(name))
}
