// Preloaded into a server that would listen on every interface: it gets a free port on loopback
// instead, and prints it.

import { Server } from "node:http";
import type { AddressInfo } from "node:net";

const listen: (this: Server, port: number, host: string) => Server = Server.prototype.listen;

Server.prototype.listen = function (this: Server) {
  this.once("listening", () => console.log(`port ${(this.address() as AddressInfo).port}.`));
  return listen.call(this, 0, "127.0.0.1");
};
