// Control and directional characters can make text read as what it is not.

const DECEPTIVE = /(?![\t\n])[\p{Control}\p{Bidi_Control}\p{Surrogate}]/gu;

const codePoint = (character) => `[U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}]`;

/** Spells them out in all of the node's text, as a report does. The values of its controls stay as they are. */
export function spelledOut(node) {
  const texts = document.createTreeWalker(node, NodeFilter.SHOW_TEXT);
  for (let text = texts.nextNode(); text; text = texts.nextNode()) {
    text.data = text.data.replaceAll("\r\n", "\n").replace(DECEPTIVE, codePoint);
  }
  return node;
}
