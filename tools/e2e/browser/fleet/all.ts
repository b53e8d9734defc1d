import { browse } from "../harness";
import { outage, readOnly, signIn } from "./access";
import { alerts, drift, enrol, grants, revoke } from "./gateways";
import { ledger } from "./ledger";
import { policy } from "./policy";

await browse(
  async ({ blank }) => {
    const page = await blank();
    // Each part works on what those before it left.
    for (const part of [signIn, enrol, ledger, policy, drift, grants, alerts, readOnly, outage, revoke]) {
      console.log(part.name);
      await part(page);
    }
  },
  // The server has the certificate that it made for itself.
  { ignoreHTTPSErrors: true },
);
