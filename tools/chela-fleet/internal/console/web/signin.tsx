import { Icon, icons } from "chela/kit";
import { useEffect } from "preact/hooks";
import { Field, Form } from "./forms";
import { signIn } from "./server";

export function SignIn({ problem }: { problem?: string }) {
  useEffect(() => {
    document.title = "Sign in · Chela Fleet";
    document.querySelector("input")?.focus();
  }, []);
  return (
    <main class="signin stack">
      <h1 class="brand">
        <Icon path={icons.claw} />
        Chela Fleet
      </h1>
      <div class="card">
        <Form key={problem} verb="Sign in" problem={problem} onSubmit={(field) => signIn(field("token"))}>
          <Field label="Admin or read-only token">
            <input class="input" name="token" type="password" autocomplete="current-password" required />
          </Field>
        </Form>
      </div>
      <p class="muted">
        Or run <code>chela fleet console</code> on the server, and open the link that it prints. An admin can make you a token with{" "}
        <code class="nowrap">chela fleet token create</code>.
      </p>
    </main>
  );
}
