// Forms. The API validates them, and each of its errors is shown beside its field.
import { fill, h } from "../lib/dom.js";
import { allOf } from "../lib/format.js";
import { Fields } from "./fields.js";
import { keepTyping } from "./unsaved.js";
import { busy, button, dialog } from "./widgets.js";

export { Fields };

/** Opens the sections that the node is in. */
export function unfold(node) {
  for (let each = node.closest("details"); each; each = each.parentElement.closest("details")) each.open = true;
}

const labelOf = (control) => (control.labels?.[0] ?? control.querySelector("legend")).textContent;

/** Names the invalid controls if there are several, since only the first is scrolled into view. */
function summarise(invalid, unplaced) {
  const marked = invalid.length > 1 && `Check ${allOf(new Set(invalid.map(labelOf)))}.`;
  return [marked, ...unplaced.map(({ field, message }) => `${field.join(".")}: ${message}`)].filter(Boolean).join(" ");
}

/**
 * `fieldsets` gives the `Fields` now on show. `save` is given the button that was pressed. With
 * `keep: { name, fields }`, what is typed into those fields is kept under that name until it has been saved.
 */
export function form(fieldsets, save, content, actions, { keep } = {}) {
  const general = h("div.notice.error", { role: "alert", hidden: true, tabIndex: -1 });
  const node = h("form.stack", { noValidate: true, onsubmit }, content, general, h("div.actions.end", actions));
  const saved = keep && keepTyping(node, keep.name, keep.fields);

  async function send(pressed) {
    const entered = keep?.fields.entered();
    try {
      await save(pressed);
      saved?.(entered);
      clearErrors();
    } catch (error) {
      clearErrors();
      explain(error);
    }
  }

  // The form is busy, and not just the button, so that its other button waits too.
  function onsubmit(event) {
    event.preventDefault();
    busy(node, () => send(event.submitter));
  }

  // Called only after the reply, since clearing them moves the buttons.
  function clearErrors() {
    for (const each of [general, ...node.querySelectorAll("p.error")])
      Object.assign(each, { hidden: true, textContent: "" });
    for (const each of node.querySelectorAll("[aria-invalid]")) each.ariaInvalid = null;
  }

  function explain(error) {
    const place = ({ field, message }) => fieldsets().some((fields) => fields.showError(message, field.join(".")));
    const unplaced = error.errors?.filter((each) => !place(each)) ?? [];
    const wrong = [...node.querySelectorAll("[aria-invalid]")];
    const sentences = wrong.length ? summarise(wrong, unplaced) : error.message;
    general.hidden = !sentences;
    fill(general, sentences, error.action);
    wrong.forEach(unfold);
    const first = wrong[0] ?? general;
    first.focus();
    (first.closest(".field")?.querySelector("p.error") ?? first).scrollIntoView({ block: "nearest" });
  }

  return Object.assign(node, { clearErrors, explain });
}

export const submit = (label, kind = "primary", value = null) => h(`button.button.${kind}`, { value }, label);
export const columns = (...fields) => h("div.columns", fields);

/** A dialog with a short form. `layout` gets the `Fields`, and `save` the result. `keep` names unsaved typing. */
export function formDialog(title, label, source, layout, save, { keep } = {}) {
  const fields = new Fields(source);
  dialog(title, (close) => {
    const done = async () => {
      await save(fields.applyTo());
      close();
    };
    const actions = [button("Cancel", close), submit(label)];
    return form(() => [fields], done, layout(fields), actions, { keep: keep && { name: keep, fields } });
  });
}

/** Resolves to whether the person confirms. */
export function confirmed(title, warning, label) {
  return new Promise((resolve) => {
    const actions = h("div.actions.end");
    dialog(title, (close) => {
      const goOn = () => {
        resolve(true);
        close();
      };
      return [warning, fill(actions, button("Go back", close), button(label, goOn, "danger"))];
    });
    actions.closest("dialog").addEventListener("close", () => resolve(false));
  });
}
