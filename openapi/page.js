// Adapts Swagger UI, so that each operation on the docs page can be tried with its example or is not offered.
/* exported inTourOrder, tourPlugin */

/** @typedef {{getIn(path: string[]): number}} Listed */
/** @typedef {Record<string, {example?: string, schema: {type: string}}>} Content */
/** @typedef {{paths: Record<string, {post?: {requestBody?: {content: Content}}}>}} Spec */

/**
 * @param {Listed} a
 * @param {Listed} b
 */
function inTourOrder(a, b) {
  const step = ["operation", "x-step"];
  return a.getIn(step) - b.getIn(step);
}

/** A binary body gets only a button to choose a file, so its example is offered first, as text. @param {Spec} spec */
function withTextBodies(spec) {
  for (const { post } of Object.values(spec.paths)) {
    const body = post?.requestBody;
    const binary = body?.content["application/octet-stream"];
    if (body && binary) body.content = { "text/plain": { example: binary.example, schema: { type: "string" } }, ...body.content };
  }
  return spec;
}

const tourPlugin = {
  statePlugins: {
    spec: {
      wrapActions: {
        updateJsonSpec: (/** @type {(spec: Spec) => void} */ update) => (/** @type {Spec} */ spec) => update(withTextBodies(spec)),
      },
      wrapSelectors: {
        // The page shows a reply only once it has ended.
        allowTryItOutFor: () => (/** @type {unknown} */ _state, /** @type {string} */ path) => !path.endsWith("/events"),
      },
    },
  },
};
