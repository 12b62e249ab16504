import { useEffect } from "preact/hooks";
import { link } from "../address";
import { logInWithTicket, logInWithToken, storedLogin } from "../api";
import { useAction } from "../hooks";
import { Card, Field, Form, Notice, Page } from "../parts/basics";

export function LoginPage({ ticket }: { ticket?: string }) {
  const action = useAction();
  useEffect(() => {
    if (!ticket) return;
    action.run(async () => {
      // Someone who is logged in already has no need of a link that has been used.
      await logInWithTicket(ticket).catch((error: unknown) => {
        if (!storedLogin()) throw error;
      });
      location.replace(link(""));
    });
  }, [ticket]);
  return (
    <main class="login">
      <Page title="Log in">
        <Card>
          <p>
            Run <code>inspan ui</code> to come here logged in, or paste your token.
          </p>
          <Form
            action={action}
            button="Log in"
            submit={({ token = "" }) => logInWithToken(token.trim()).then(() => ticket && location.replace(link("")))}
          >
            <Field label="Token">
              <input name="token" type="password" autocomplete="current-password" required autofocus />
            </Field>
          </Form>
          <Notice
            tone="bad"
            text={action.error && ticket ? `${action.error}. A link works once, within 2 minutes` : action.error}
          />
        </Card>
      </Page>
    </main>
  );
}
