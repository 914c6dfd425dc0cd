// A reverse proxy that strips a path prefix, and tells nobody. Its argument is JSON: { port, prefix, target }.
import { createServer, request } from "node:http";

const { port, prefix, target } = JSON.parse(process.argv[2]);

createServer((asked, reply) => {
  if (!asked.url.startsWith(`${prefix}/`)) return reply.writeHead(404).end();
  const { method, headers } = asked;
  const onward = request({ host: "127.0.0.1", port: target, path: asked.url.slice(prefix.length), method, headers });
  onward.on("response", (answer) => answer.pipe(reply.writeHead(answer.statusCode, answer.headers)));
  onward.on("error", () => reply.destroy());
  reply.on("close", () => onward.destroy());
  asked.pipe(onward);
}).listen(port, "127.0.0.1");
