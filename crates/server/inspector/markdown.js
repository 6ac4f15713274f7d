// A model's Markdown. The parser gives tokens, and they become elements with no markup in between.

// A link or an image could send data away, so they stay the text that was written, as HTML does.
const MARKDOWN = markdownit({ html: false, maxNesting: 40 }).disable(["link", "image", "autolink", "reference"]);

/** The page has its own headings, so a model's are only styled as such. */
const MARKDOWN_ELEMENTS = {
  blockquote: "blockquote",
  bullet_list: "ul",
  em: "em",
  heading: "p.title",
  list_item: "li",
  ordered_list: "ol",
  paragraph: "p",
  s: "s",
  strong: "strong",
  table: "table",
  tbody: "tbody",
  td: "td",
  th: "th",
  thead: "thead",
  tr: "tr",
};

function prose(text) {
  return clipped(text, (shown) => appendTokens(el("div.prose", {}), MARKDOWN.parse(shown, {})));
}

function appendTokens(root, tokens) {
  const open = [root];
  for (const token of tokens) {
    if (token.nesting < 0) open.pop();
    else if (token.nesting > 0) open.push(openElement(open.at(-1), token));
    else if (token.type === "inline") appendTokens(open.at(-1), token.children);
    else open.at(-1).append(markdownLeaf(token));
  }
  return root;
}

function openElement(parent, token) {
  const node = el(MARKDOWN_ELEMENTS[token.type.replace(/_open$/, "")] ?? "span", {});
  if (token.attrGet("start") !== null) node.start = token.attrGet("start");
  if (token.attrGet("style")) node.style.textAlign = token.attrGet("style").split(":")[1];
  // A wide table scrolls by itself, which a keyboard can do only if it can focus it.
  parent.append(node.matches("table") ? el("div.table", { tabIndex: 0 }, node) : node);
  return node;
}

function markdownLeaf({ type, content }) {
  switch (type) {
    case "code_inline":
      return el("code", {}, content);
    case "code_block":
    case "fence":
      return el("pre", {}, content.replace(/\n$/, ""));
    case "softbreak":
    case "hardbreak":
      return el("br", {});
    case "hr":
      return el("hr", {});
    default:
      return content;
  }
}
