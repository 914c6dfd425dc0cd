// Control and directional characters can disguise text.

const CONTROL_CHARACTERS = /(?![\t\n])[\p{Control}\p{Bidi_Control}\p{Surrogate}]/gu;

const codePoint = (character) => `[U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}]`;

/** Writes each as `[U+202E]` in the node's text, as a report does. Values of form controls are left alone. */
export function revealControlCharacters(node) {
  const texts = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
  for (let text = texts.nextNode(); text; text = texts.nextNode()) {
    text.data = text.data.replaceAll("\r\n", "\n").replace(CONTROL_CHARACTERS, codePoint);
  }
  return node;
}
