// Forms over a JSON document. They write only what was changed, so a field that they do not show is never lost.
// They judge nothing either: the API's sentence is put beside the field that it names.
import { h } from "../lib/dom.js";
import { busy, button, dialog } from "./widgets.js";

let fieldsMade = 0;

const valueAt = (object, path) => path.split(".").reduce((inner, key) => inner?.[key], object);
const isBlank = (value) => value === null || value === undefined;

/** Null resets a field of the document or its trigger. In a smaller object it drops the key, and then the object. */
function write(object, [key, ...deeper], value, resets = true) {
  if (deeper.length) {
    const inner = write({ ...object[key] }, deeper, value, key === "trigger");
    value = Object.values(inner).every(isBlank) ? null : inner;
  }
  if (value === null && !resets) delete object[key];
  else object[key] = value;
  return object;
}

/** The fields of one document. */
export class Fields {
  #fields = [];

  constructor(source) {
    this.source = source;
  }

  /** `about` matches those of the API's sentences that concern this field without naming it. */
  add(path, label, control, { hint, placeholder, about, needed, ...options } = {}) {
    const { input, list, read } = control(valueAt(this.source, path), options);
    const id = `field-${++fieldsMade}`;
    const error = h("p.error", { id: `${id}-error`, hidden: true });
    Object.assign(input, { id, name: path }, placeholder && { placeholder });
    input.classList.toggle("mono", Boolean(options.mono) || input.classList.contains("mono"));
    input.setAttribute("aria-describedby", `${id}-hint ${id}-error`);
    if (list) input.setAttribute("list", (list.id = `${id}-list`));

    const parts = [h("label", { htmlFor: id }, label), input, list, hint && h("p.hint", { id: `${id}-hint` }, hint)];
    const node = h(input.type === "checkbox" ? "div.field.check" : "div.field", parts, error);
    const entered = () => (input.type === "checkbox" ? input.checked : input.value);
    const initially = entered();
    const complain = (sentence) => {
      Object.assign(error, { hidden: false, textContent: sentence });
      input.ariaInvalid = "true";
      return true;
    };
    this.#fields.push({ path, about, read, complain, changed: () => needed || entered() !== initially });
    return Object.assign(node, { input, read });
  }

  /** A field with a layout of its own: `{ read, changed, complain }`. */
  adopt(path, field) {
    this.#fields.push({ path, ...field });
    return field.node;
  }

  get changed() {
    return this.#fields.some((field) => field.changed());
  }

  applyTo(target = { ...this.source }) {
    for (const field of this.#fields.filter((each) => each.changed())) {
      try {
        write(target, field.path.split("."), field.read());
      } catch (error) {
        throw new Error(
          `${field.path}${error instanceof SyntaxError ? ": This is not valid JSON." : `.${error.message}`}`,
        );
      }
    }
    return target;
  }

  /** False if the sentence is about none of these fields. */
  complain(sentence, path) {
    const within = (inner, outer) => `${inner}.`.startsWith(`${outer}.`);
    const named = path && this.#fields.find((each) => within(path, each.path) || within(each.path, path));
    if (named) return named.complain(sentence, path.slice(named.path.length + 1));
    return this.#fields.find((each) => each.about?.test(sentence))?.complain(sentence) ?? false;
  }
}

/** "trigger.cron.schedule: Too long; name: Is blank" as paths and sentences. The API puts a trigger's type in its path. */
function findings(message) {
  return message.split(/; (?=[\w.]+: )/).map((whole) => {
    const [, path, sentence = whole] = whole.match(/^([a-z_][\w.[\]-]*): (.*)/s) ?? [];
    const bare = path?.replace(/^trigger\.(cron|interval|webhook|event|manual)\b/, "trigger");
    return { whole, path: bare, sentence: sentence[0].toUpperCase() + sentence.slice(1) };
  });
}

/** `fieldsets` gives the `Fields` now on show. `save` is given the button that was pressed. */
export function form(fieldsets, save, content, actions) {
  const general = h("div.notice.error", { role: "alert", hidden: true, tabIndex: -1 });
  const node = h("form.stack", { noValidate: true, onsubmit }, content, general, h("div.actions.end", actions));

  function onsubmit(event) {
    event.preventDefault();
    for (const each of node.querySelectorAll(".error")) each.hidden = true;
    for (const each of node.querySelectorAll("[aria-invalid]")) each.ariaInvalid = null;
    busy(event.submitter ?? node, () => save(event.submitter).catch(explain));
  }

  function explain(error) {
    const placed = ({ sentence, path }) => fieldsets().some((fields) => fields.complain(sentence, path));
    const others = findings(error.message).filter((finding) => !placed(finding));
    Object.assign(general, { hidden: !others.length, textContent: others.map((each) => each.whole).join("; ") });
    for (const each of node.querySelectorAll("details:has([aria-invalid])")) each.open = true;
    (node.querySelector("[aria-invalid]") ?? general).focus();
  }

  return node;
}

export const submit = (label, kind = "primary", value = null) => h(`button.button.${kind}`, { value }, label);
export const columns = (...fields) => h("div.columns", fields);

/** A dialog with a short form. `layout` is given the `Fields`, and `save` what was entered. */
export function formDialog(title, label, source, layout, save) {
  const fields = new Fields(source);
  dialog(title, (close) => {
    const done = async () => {
      await save(fields.applyTo());
      close();
    };
    return form(() => [fields], done, layout(fields), [button("Cancel", close), submit(label)]);
  });
}
