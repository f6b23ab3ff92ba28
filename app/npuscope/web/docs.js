/** Starts Swagger UI. This is a file of its own because the Content-Security-Policy forbids inline scripts. */

export {};

const { SwaggerUIBundle } = /** @type {{ SwaggerUIBundle: (options: object) => void }} */ (
  /** @type {unknown} */ (window)
);
const reply = await fetch("openapi.json");

SwaggerUIBundle({
  dom_id: "#reference",
  // Calls go to the address that served this page, which may have a reverse proxy's path prefix.
  spec: { ...(await reply.json()), servers: [{ url: new URL(".", location.href).href.slice(0, -1) }] },
  deepLinking: true,
  tryItOutEnabled: true,
  validatorUrl: null, // The default sends the document's address to swagger.io.
});
