// Forms. They judge nothing: the API's sentence is put beside the field that it names.
import { fill, h } from "../lib/dom.js";
import { Fields } from "./fields.js";
import { keepTyping } from "./unsaved.js";
import { busy, button, dialog } from "./widgets.js";

export { Fields };

/** Opens the sections that the node is in. */
export function unfold(node) {
  for (let each = node.closest("details"); each; each = each.parentElement.closest("details")) each.open = true;
}

/**
 * `fieldsets` gives the `Fields` now on show. `save` is given the button that was pressed. With `keep: { name, fields }`,
 * what is typed into those fields is kept under that name until it has been saved.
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

  // Only once the answer is in, or the buttons would move under the pointer.
  function clearErrors() {
    for (const each of [general, ...node.querySelectorAll("p.error")])
      Object.assign(each, { hidden: true, textContent: "" });
    for (const each of node.querySelectorAll("[aria-invalid]")) each.ariaInvalid = null;
  }

  function explain(error) {
    const place = ({ field, message }) => fieldsets().some((fields) => fields.complain(message, field.join(".")));
    const placed = error.errors?.map(place) ?? [];
    general.hidden = placed.length > 0 && placed.every(Boolean);
    fill(general, error.message, error.remedy);
    const wrong = [...node.querySelectorAll("[aria-invalid]")];
    wrong.forEach(unfold);
    const first = wrong[0] ?? general;
    first.focus();
    (first.closest(".field")?.querySelector("p.error") ?? first).scrollIntoView({ block: "nearest" });
  }

  return Object.assign(node, { clearErrors });
}

export const submit = (label, kind = "primary", value = null) => h(`button.button.${kind}`, { value }, label);
export const columns = (...fields) => h("div.columns", fields);

/** A dialog with a short form. `layout` is given the `Fields`, and `save` what was entered. `keep` is a name, as above. */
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

/** Resolves to whether the person goes on. */
export function confirmed(title, consequences, label) {
  return new Promise((resolve) => {
    const actions = h("div.actions.end");
    dialog(title, (close) => {
      const goOn = () => {
        resolve(true);
        close();
      };
      return [consequences, fill(actions, button("Go back", close), button(label, goOn, "danger"))];
    });
    actions.closest("dialog").addEventListener("close", () => resolve(false));
  });
}
