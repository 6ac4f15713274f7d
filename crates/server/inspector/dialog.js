// Dialogs: a form that asks before it acts, and a viewer for what is too large for the transcript.

function openDialog(name, title, content) {
  const dialog = el(name, { ariaLabel: title }, content);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

const closeDialogs = () => document.querySelectorAll("dialog[open]").forEach((dialog) => dialog.close());

const field = (label, control) => el("label", {}, label, control);

/** Calls `action` with the fields' values by name, once at a time, and closes when it has succeeded. */
function askFirst({ title, text, fields = [], verb, action }) {
  const complaint = el("p.bad", { role: "alert" });
  const cancel = button("button", "Cancel", () => dialog.close());
  const submit = el("button.primary", {}, verb);
  const form = el("form", {}, el("h2", {}, title), text && el("p", {}, text), fields, complaint, el("footer", {}, cancel, submit));
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (submit.ariaBusy) return;
    submit.ariaBusy = "true";
    try {
      await action(Object.fromEntries(new FormData(form)));
      dialog.close();
    } catch (error) {
      if (dialog.open) complaint.textContent = error.message;
      else showError(error);
    }
    submit.ariaBusy = null;
  };
  const dialog = openDialog("dialog", title, form);
}

function openViewer(title, content, ...actions) {
  const close = button("button", "Close", () => dialog.close());
  const body = el("div.scroll", { tabIndex: 0, role: "region", ariaLabel: title }, content);
  const dialog = openDialog("dialog.viewer", title, [el("header", {}, el("h2", {}, title), actions, close), body]);
  body.focus();
}
