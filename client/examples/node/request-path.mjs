// Serves GET /TOKEN on the port given, and refuses the tokens that may have been revoked.

import { createServer } from "node:http";
import { argv } from "node:process";
import { unescape } from "node:querystring";

import { connect } from "bloomsmith";

const client = await connect();
const revoked = client.filter("revoked");

/** @param {string} token */
async function check(token) {
  try {
    return (await revoked.contains(token, { timeoutMs: 2000 })) ? 403 : 200;
  } catch (error) {
    // Without an answer the token may be revoked, so it does not pass.
    console.error(error);
    return 503;
  }
}

const server = createServer(async (request, response) => {
  const [path] = (request.url ?? "").split("?");
  // Decoded, or another spelling of a revoked token would pass.
  response.writeHead(await check(unescape(path).slice(1))).end();
});
server.listen(Number(argv[2]), "127.0.0.1", () => console.log(JSON.stringify(server.address())));
