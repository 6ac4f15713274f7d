// What a session keeps outside its messages: images, PDFs and the whole of a long output.

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/** The note that stands for the middle of a long output. */
const LEFT_OUT = /^\[\d+ bytes left out; .* blob:([0-9a-f]{64})\]$/m;
/** A long output is laid out in pieces of 500 lines, each only when it is seen. */
const OUTPUT_PIECE = /(?:[^\n]*\n){1,500}|[^]+/g;

// eslint-disable-next-line no-control-regex -- A terminal's colour code begins with an escape.
const COLOUR_CODE = /\x1b\[[\d;]*m/g;

const plainOutput = (text) => plain(text.replace(COLOUR_CODE, ""));
const getBlob = (path, blob) => getBytes(`${path}/blobs/${blob}`);

function saveFile(name, bytes) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function imageOf(bytes, type) {
  const node = el("img", { alt: "An image of this message", src: URL.createObjectURL(new Blob([bytes], { type })) });
  node.onload = node.onerror = () => URL.revokeObjectURL(node.src);
  return node;
}

function thumbnail(path, { blob, mediaType }) {
  let bytes;
  const load = async () => {
    bytes ??= await getBlob(path, blob);
    node.replaceChildren(imageOf(bytes, mediaType));
  };
  const node = button("button.picture", "Loading…", async () => {
    await load();
    const save = () => saveFile(`image.${mediaType.split("/")[1]}`, bytes);
    openViewer("Image", imageOf(bytes, mediaType), button("button", "Download", save));
  });
  node.ariaLabel = "Enlarge the image";
  load().catch((error) => node.replaceChildren(`${error.message} Press to try again.`));
  return node;
}

/** The images and PDFs of a prompt, or of a tool's output. */
function attachments(path, { images = [], pdfs = [] } = {}) {
  const pdf = ({ blob, name }) => button("button", `Download ${plain(name)}`, async () => saveFile(name, await getBlob(path, blob)));
  const shown = images.filter((image) => IMAGE_TYPES.includes(image.mediaType));
  const nodes = [...shown.map((image) => thumbnail(path, image)), ...pdfs.map(pdf)];
  return nodes.length > 0 && el("div.attachments", {}, nodes);
}

/** A tool's text as the model got it, and a way to the whole if that was cut. */
function renderOutput(path, text) {
  const blob = text.match(LEFT_OUT)?.[1];
  const readAll = async () => {
    const bytes = await getBlob(path, blob);
    const pieces = plainOutput(await bytes.text()).match(OUTPUT_PIECE) ?? [];
    const save = button("button", "Download", () => saveFile("output.txt", bytes));
    openViewer("The whole output", pieces.map((piece) => el("pre", {}, piece)), save);
  };
  return [
    el("pre.output", { tabIndex: 0 }, plainOutput(text)),
    blob && el("footer", {}, "The model got only the start and the end.", button("button", "Read the whole output", readAll)),
  ];
}
