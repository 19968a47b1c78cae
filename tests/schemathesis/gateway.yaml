# What the document's examples name. The test's own login is the hook's, so that its requests get through.
accounts:
  root: {username: iggy, password: iggy}
hooks:
  github: {account: root, stream: shop, topic: orders, verify: basic, username: iggy, secret: iggy}
schemas:
  - {stream: shop, topic: checked, file: order.schema.json}
