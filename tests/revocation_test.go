package tests

import (
	"net/http"
	"strings"
	"testing"

	"iggy-gateway/internal/sandbox"
	"iggy-gateway/internal/wire"
)

// replaceUser deletes a user at another replica, and creates one with every right in its place.
func (w *world) replaceUser(admin caller, name string) (heir caller) {
	w.t.Helper()
	heirName := unique("u")
	admin.del("/users/" + name).is(204)
	admin.post("/users", `{"username":%q,"password":"secret","permissions":%s}`, heirName, admin.get("/me").json("permissions").Raw).is(201)
	w.t.Cleanup(func() { admin.try(http.MethodDelete, "/users/"+heirName, "") })
	return admin.as(heirName, "secret")
}

func TestADeletedUserGainsNothingOfTheNextWithItsID(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		topic, admin := w.topic(1), w.replica().caller
		w.send(topic, 0, "private")
		for _, request := range []string{
			`POST /personal-access-tokens {"name":"stolen"}`,
			`POST /users {"username":"` + unique("u") + `","password":"secret"}`,
			`POST /tokens {"stream":"any","actions":["read"]}`,
			"GET /users", "GET /me", "GET " + topic + "/messages", "POST " + topic + "/messages/raw forged", "DELETE " + topic,
		} {
			parts := append(strings.SplitN(request, " ", 3), "")
			gone, name := w.user(`{}`)
			gone.get("/me").is(200)
			heir := w.replaceUser(admin, name)
			if r := gone.do(parts[0], parts[1], parts[2]); r.status != 403 && r.status != 501 { // 0.0 gives the heir another id
				r.problem(401, "invalid_credentials")
			}
			if tokens := heir.get("/personal-access-tokens"); tokens.status != 501 {
				tokens.has("@this", "[]")
			}
		}
		w.get(topic + "/messages").holds("private")
	}, "--recheck", "1h")
}

func TestARevokedCredentialCannotGiveItselfAnother(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		admin := w.replica().caller
		user, name := w.user(`{"global":{"manage_users":true,"read_users":true}}`)
		user.get("/me").is(200)
		admin.put("/users/"+name+"/password", `{"current_password":"open sesame","new_password":"other"}`).is(204)
		user.post("/users", `{"username":%q,"password":"secret"}`, unique("u")).problem(401, "invalid_credentials")

		owner := admin.as(name, "other")
		holder := w.bearer(w.accessToken(owner, "leaked"))
		holder.get("/me").is(200)
		owner.del("/personal-access-tokens/leaked").is(204)
		holder.post("/personal-access-tokens", `{"name":"again"}`).problem(401, "invalid_credentials")
		owner.get("/personal-access-tokens").has("@this", "[]")
	}, "--recheck", "1h")
}

func TestATokenMintedAsTheUserIsReplacedStaysUnknown(t *testing.T) {
	on(t, []string{"0.8", "0.9"}, func(t *testing.T, w *world) {
		admin := w.replica().caller
		gone, name := w.user(`{}`)
		gate := make(chan struct{})
		once[*wire.CreateToken](w, sandbox.Fault{Hold: gate})
		minting := later(func() *reply { return gone.try(http.MethodPost, "/personal-access-tokens", `{"name":"raced"}`) })
		eventually(t, "the write is under way", func() bool { return w.commands("create_token") == 1 })
		w.replaceUser(admin, name)
		close(gate)
		minting().problem(401, "invalid_credentials")
	})
}
