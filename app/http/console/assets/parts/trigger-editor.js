// A task's trigger as one field. Each kind keeps what was typed into it while another is looked at.
import { fill, h } from "../lib/dom.js";
import { segments } from "./controls.js";
import { eventCondition } from "./filter-fields.js";
import { Fields } from "./form.js";
import { guideFor } from "./providers.js";
import { SHARED, TRIGGERS } from "./trigger-fields.js";
import { notice } from "./widgets.js";

const WEBHOOK_LOSSES = {
  has_secret: "its signing secret, which cannot be recovered",
  filter: "its filter",
  include_own_actions: "its runs for what agents did",
  dedup_header: "its deduplication header",
  secret_name: "its use of the operator's secret",
  client_id: "its OAuth client",
};

const isSet = (value) => (typeof value === "object" ? Object.keys(value ?? {}).length > 0 : Boolean(value));

/** What saving `edited` destroys of the `stored` trigger, in words. */
export function losses(stored, edited, providers) {
  const isWebhook = stored?.type === "webhook";
  if (!stored || (stored.type === edited.type && !isWebhook)) return [];
  if (stored.type === edited.type) {
    const moved = stored.provider !== edited.provider;
    const issued = providers[edited.provider]?.issues_secret;
    const hasNone = (trigger) => !(trigger.has_secret || trigger.secret_name || trigger.client_id);
    const replacesShared = moved && !issued && hasNone(stored) && hasNone(edited);
    return [
      moved && stored.has_secret && (issued || edited.provider === "standard") && WEBHOOK_LOSSES.has_secret,
      moved && eventCondition(stored, providers) && `its choice of ${guideFor(stored.provider).label} events`,
      replacesShared && "its use of the shared secret: it gets its own, which the sender needs",
    ].filter(Boolean);
  }
  const [had, has] = [stored, edited].map(({ type }) => TRIGGERS[type].shares);
  const gone = { ...(isWebhook && WEBHOOK_LOSSES), ...(had !== has && SHARED[had]?.keys) };
  return [
    isWebhook && "its URL, so that deliveries are refused",
    ...Object.entries(gone).map(([key, words]) => isSet(stored[key]) && words),
  ].filter(Boolean);
}

export const lossList = (lost) => h("ul.losses", ...lost.map((each) => h("li", each)));

/** `initialType` is the kind to begin with where none is `stored`. `context` is `{ providers, taskId }`. */
export function triggerEditor(stored, initialType, context) {
  const selector = new Fields({ type: stored?.type ?? (Object.hasOwn(TRIGGERS, initialType) ? initialType : "cron") });
  const choices = Object.fromEntries(Object.entries(TRIGGERS).map(([type, { label }]) => [type, label]));
  const kind = selector.add("type", "Trigger", segments, { choices });
  const [body, made] = [h("div.stack"), {}];

  function start(type) {
    if (type === stored?.type) return stored;
    const carried = Object.keys(SHARED[TRIGGERS[type].shares]?.keys ?? {}).map((key) => [key, stored?.[key]]);
    return { type, ...TRIGGERS[type].fresh(context), ...Object.fromEntries(carried) };
  }

  /** The kind's own part, and then any that it shares. */
  function parts(type = kind.read()) {
    return [type, TRIGGERS[type].shares].filter(Boolean).map((name) => {
      const fields = made[name]?.fields ?? new Fields(start(type));
      return (made[name] ??= { name, fields, content: (TRIGGERS[name] ?? SHARED[name]).layout(fields, context) });
    });
  }

  const read = () => parts().reduce((trigger, { fields }) => fields.applyTo(trigger), { ...start(kind.read()) });

  function restore(before, after) {
    selector.restore(before, after);
    for (const { name, fields } of parts(after.type)) fields.restore(before?.[name], after[name]);
  }

  /** An error in the trigger as a whole goes beside its first field that is filled in. */
  function showError(sentence, at) {
    return parts().some(({ fields }) => {
      const entered = Object.entries(fields.entered());
      const [first] = entered.find(([, value]) => value && value !== "0") ?? entered[0] ?? [];
      return fields.showError(sentence, at || first);
    });
  }

  kind.input.onchange = () => {
    const lost = kind.read() === stored?.type ? [] : losses(stored, start(kind.read()), context.providers);
    const warning =
      lost.length > 0 && notice("warning", { role: "status" }, "If you save this, the task loses:", lossList(lost));
    fill(
      body,
      warning,
      parts().map((each) => each.content),
    );
  };
  kind.input.onchange();
  return {
    node: [kind, body],
    changed: () => !stored || selector.changed || parts().some((each) => each.fields.changed),
    entered: () => ({
      ...selector.entered(),
      ...Object.fromEntries(parts().map((each) => [each.name, each.fields.entered()])),
    }),
    showError,
    read,
    restore,
  };
}
