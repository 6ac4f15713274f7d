// Writing a prompt. Sending moves the text to the outbox at once, so the field is free for the next.

class Composer {
  #isKept = true;

  /** `onSend` is called when a prompt has entered the outbox. */
  constructor(id, parts, onSend) {
    Object.assign(this, { parts, key: storageKey("draft", id), outbox: Outbox.of(id) });
    const { composer, draft, send, queue } = parts;
    draft.value = sessionStorage.getItem(this.key) ?? "";
    draft.oninput = () => this.#save();
    draft.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      composer.requestSubmit(event.altKey ? queue : send);
    };
    composer.onsubmit = (event) => {
      event.preventDefault();
      const text = draft.value;
      if (!text.trim()) return draft.focus();
      if (this.outbox.isFull) return toast("Too many prompts wait to be sent. Send or discard those first.");
      draft.value = "";
      this.#save();
      this.outbox.add(text, event.submitter.value);
      onSend();
    };
  }

  show(session) {
    const { composer, draft, send, queue } = this.parts;
    const isBusy = session.status === "running" || session.status === "waiting";
    composer.hidden = !mayPrompt(session);
    queue.hidden = !isBusy;
    setText(send, isBusy ? "Steer" : "Send");
    draft.placeholder = isBusy ? "Steer the agent" : "Send a prompt";
  }

  /** Puts text in the field, before any that is there. */
  restore(text) {
    const { draft } = this.parts;
    draft.value = [text, draft.value].filter(Boolean).join("\n\n");
    this.#save();
    draft.focus();
  }

  /** The outbox, as rows for the end of the transcript. */
  rows() {
    let isBlocked = false;
    return this.outbox.prompts.map((prompt) => {
      const { id, text, state, cause } = prompt;
      if (state === "sending" || state === "admitted") {
        const label = state === "admitted" ? "Sent" : isBlocked ? "Waits for the prompt above" : "Sending…";
        return [id, label, () => renderWaitingPrompt("neutral", label, text)];
      }
      isBlocked = true;
      const label = state === "refused" ? `Not sent. ${cause}` : `It may not have arrived. ${cause}`;
      return [id, label, () => renderWaitingPrompt("bad", label, text, ...this.#remedies(prompt))];
    });
  }

  /** An edited prompt gets a new id, so only one that is known not to have arrived can be edited. */
  #remedies(prompt) {
    const edit = () => {
      this.outbox.remove(prompt);
      this.restore(prompt.text);
    };
    return [
      steadyButton("button", "Discard", () => this.outbox.remove(prompt)),
      prompt.state === "refused" && steadyButton("button", "Edit", edit),
      steadyButton("button", "Send again", () => this.outbox.sendAgain(prompt)),
    ];
  }

  #save() {
    const wasKept = this.#isKept;
    this.#isKept = keep(this.key, this.parts.draft.value);
    if (wasKept && !this.#isKept) toast("The browser has no room to keep this draft. A reload would lose it.");
  }
}
