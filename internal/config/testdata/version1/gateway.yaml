# Operators keep files like this, so every later release has to take it as it is. Add a version; never edit one.
version: 1
accounts:
  web: {token: "${WEB_TOKEN}"}
  jobs: {username: jobs, password: "${file:password}"}
identity:
  - issuer: https://login.example.com
    audience: [shop, admin]
    account: web
    grants:
      - {stream: shop, topics: [orders], actions: [read], where: "headers.user == claims.sub"}
      - {stream: shop, topic: clicks, actions: [send], headers: {user: "claims.sub"}}
      - {if: "'support' in claims.groups", stream: shop, actions: [read, consume], group: desk, queue: tickets}
  - {issuer: partner, audience: shop, jwks_url: "https://partner.example.com/keys", account: web, grants: [{stream: shop, actions: [read]}]}
  - {issuer: offline, audience: shop, jwks_file: keys.json, account: web, grants: [{stream: shop, actions: [read]}]}
hooks:
  github: &github {account: web, stream: shop, topic: builds, verify: github, secret: [new, "$${old}"]}
  shop: {<<: *github, verify: hmac, header: X-Signature, hash: sha512, encoding: base64, keep_headers: [X-Topic]}
  mail: {<<: *github, verify: basic, username: mail, secret: 0123}
push:
  mailer: {account: jobs, stream: shop, topic: orders, queue: mail, url: "https://mail.example.com/events", secret: whsec_c2VjcmV0, concurrency: 32, timeout: 5s}
  audit: {account: jobs, stream: shop, topic: orders, queue: audit, url: "https://audit.example.com", secret: c2VjcmV0}
schemas:
  - {stream: shop, topic: orders, file: order.schema.json}
