// The list of receivers, with a form to add or change one and a button that sends a test notification.

import { getGroupUrl } from "../core/api.js";
import { createNotice } from "../core/components.js";
import { createIcon, createSelect, h, setChildren } from "../core/dom.js";
import { EVENT_KIND_LABELS } from "../core/format.js";
import { store } from "../core/store.js";
import { getReachableGroup } from "./connection.js";
import {
  StatusRegion,
  areEqual,
  createCard,
  createCheckbox,
  createChecklist,
  createField,
  createNumberInput,
  createTextInput,
  loadWithRetry,
  sendSlowRequest,
} from "./forms.js";

const TRANSPORTS = new Map([
  ["apprise", { label: "Phone, chat or mail (Apprise)", example: "ntfys://ntfy.sh/YOUR-TOPIC" }],
  ["webhook", { label: "Webhook", example: "https://HOST/PATH" }],
  ["mqtt", { label: "MQTT or Home Assistant", example: "mqtt://USER:PASSWORD@HOST" }],
  ["alertmanager", { label: "Alertmanager", example: "http://HOST:9093" }],
]);
const SEVERITY_OPTIONS = [
  ["info", "All but routine events"],
  ["warning", "Warning and critical"],
  ["critical", "Critical only"],
  ["routine", "All events"],
];
const DEFAULT_OPTIONS = {
  cameras: [],
  zones: [],
  kinds: [],
  min_severity: "info",
  snapshot: false,
  home_assistant: false,
};

const getReceiverUrl = (name, path = "") =>
  getGroupUrl(getReachableGroup(), `receivers/${encodeURIComponent(name)}${path}`);

class ReceiverForm {
  status = new StatusRegion();
  #transportFields = h("div", { class: "shape-lists" });

  /** `listing` is the stored receiver, or null for a new one named `defaultName`. */
  constructor(listing, defaultName, zones) {
    this.zones = zones;
    this.listing = listing;
    this.base = listing?.options ?? { name: defaultName, ...DEFAULT_OPTIONS };
    this.options = structuredClone(this.base);
    this.target = { transport: listing?.transport ?? "apprise", url: "", token: "", secret: "" };
  }

  get isChanged() {
    return !areEqual(this.options, this.base) || this.target.url !== "";
  }

  /** Resolves once the receiver is in the config. */
  save() {
    const { listing, options, base } = this;
    const { transport, url, token, secret } = this.target;
    if (!url && (token || secret || transport !== listing?.transport)) throw new Error("Type the URL too.");
    const target = url ? { transport, url, token: token || null, secret: secret || null } : null;
    return listing
      ? sendSlowRequest(getReceiverUrl(base.name), "PUT", { base, options, target })
      : sendSlowRequest(getGroupUrl(getReachableGroup(), "receivers"), "POST", { options, target });
  }

  createElement(onSubmit, onCancel) {
    const { options, target, listing } = this;
    const selectTransport = (transport) => {
      Object.assign(target, { transport, token: "", secret: "" });
      Object.assign(options, { snapshot: false, home_assistant: false });
      this.#renderTransportFields();
    };
    const transportOptions = [...TRANSPORTS].map(([name, { label }]) => [name, label]);
    const severitySelect = createSelect(
      "Send",
      SEVERITY_OPTIONS,
      options.min_severity,
      (value) => (options.min_severity = value),
    );
    this.#renderTransportFields();
    return h(
      "form",
      {
        class: "setup-form",
        oninput: () => this.status.clear(),
        onsubmit: (event) => (event.preventDefault(), onSubmit()),
      },
      createCard(
        listing ? `Receiver ${options.name}` : "Add a receiver",
        h(
          "div",
          { class: "field-grid" },
          createField("Name", createTextInput(options, "name", { required: true, maxlength: 64 })),
          createField("Type", createSelect("Type", transportOptions, target.transport, selectTransport)),
        ),
        this.#transportFields,
        h(
          "div",
          { class: "field-grid" },
          createField("Send", severitySelect),
          createField(
            "Only critical events unacknowledged for, s",
            createNumberInput(options, "escalate_after_seconds", { placeholder: "Send at once" }),
          ),
        ),
        createChecklist("Only these cameras (none: all)", options, "cameras", [...store.cameras.keys()]),
        createChecklist("Only these zones (none: all)", options, "zones", this.zones, (zone) =>
          zone === "all" ? "Whole frame" : zone,
        ),
        createChecklist(
          "Only these kinds (none: all)",
          options,
          "kinds",
          Object.keys(EVENT_KIND_LABELS),
          (kind) => EVENT_KIND_LABELS[kind],
        ),
      ),
      this.status.element,
      h(
        "div",
        { class: "row" },
        h("button", { class: "primary" }, "Save receiver"),
        onCancel && h("button", { type: "button", onclick: onCancel }, "Cancel"),
      ),
    );
  }

  #renderTransportFields() {
    const { options, target, listing } = this;
    const { transport } = target;
    const isStored = transport === listing?.transport;
    const createSecretField = (label, key) =>
      createField(label, createTextInput(target, key, { type: "password", autocomplete: "new-password" }));
    const createOption = (label, key) =>
      createCheckbox(label, options[key], (checked) => (options[key] = checked));
    setChildren(
      this.#transportFields,
      createField(
        "URL",
        createTextInput(target, "url", {
          required: !isStored,
          placeholder: isStored ? "Unchanged" : TRANSPORTS.get(transport).example,
        }),
      ),
      isStored && h("p", { class: "note" }, "A new URL also replaces the stored token and signing key."),
      h(
        "div",
        { class: "field-grid" },
        (transport === "webhook" || transport === "alertmanager") &&
          createSecretField("Bearer token (optional)", "token"),
        transport === "webhook" && createSecretField("Signing key (optional)", "secret"),
      ),
      transport !== "alertmanager" && createOption("Attach the snapshot", "snapshot"),
      transport === "mqtt" && createOption("Announce to Home Assistant", "home_assistant"),
    );
  }
}

class ReceiverList {
  form = null;
  #status = new StatusRegion();

  constructor(body, signal) {
    this.body = body;
    this.signal = signal;
  }

  async load(notice = null) {
    this.setup = await loadWithRetry(() => getGroupUrl(getReachableGroup(), "setup"), this.body, this.signal);
    if (!this.setup) return;
    if (this.setup.receivers.length || this.setup.read_only_reason) this.#showList();
    else this.#showForm(null);
    if (notice) this.#status.show(notice);
  }

  #showList() {
    const { receivers, read_only_reason: readOnlyReason } = this.setup;
    this.form = null;
    setChildren(
      this.body,
      h(
        "div",
        { class: "setup-form" },
        readOnlyReason && createNotice("warning", `${readOnlyReason} Receivers cannot be changed here.`),
        createCard(
          "Receivers",
          receivers.map((listing) => this.#createRow(listing, !readOnlyReason)),
        ),
        this.#status.element,
        !readOnlyReason &&
          h(
            "div",
            { class: "row" },
            h("button", { onclick: () => this.#showForm(null, true) }, createIcon("plus"), "Add receiver"),
          ),
      ),
    );
  }

  #showForm(listing, shouldFocus = false) {
    const names = this.setup.receivers.map(({ options }) => options.name);
    let number = 1;
    while (names.includes(`receiver-${number}`)) number++;
    const form = (this.form = new ReceiverForm(listing, `receiver-${number}`, this.setup.zones));
    const saveReceiver = () =>
      form.status.runAction("Saving…", "Not saved.", async () => {
        await form.save();
        await this.load(createNotice("live", "Saved to the config file. Send a test to check it."));
        this.#focusRow(form.options.name);
      });
    const cancelForm = () => {
      this.#showList();
      this.#focusRow(listing?.options.name ?? names[0]);
    };
    this.#status.clear();
    setChildren(this.body, form.createElement(saveReceiver, names.length > 0 && cancelForm));
    if (shouldFocus) this.body.querySelector("input").focus();
  }

  #focusRow(name) {
    this.body.querySelector(`[data-key="${CSS.escape(name)}"]`)?.focus();
  }

  #createRow(listing, isEditable) {
    const { name } = listing.options;
    const sendTest = () =>
      this.#status.runAction("Sending…", `Not delivered to ${name}:`, async () => {
        const { error } = await sendSlowRequest(getReceiverUrl(name, "/test"), "POST");
        if (error) throw new Error(error);
        return createNotice("live", `The test was delivered to ${name}.`);
      });
    const removeReceiver = () =>
      confirm(`Remove the receiver ${name}?`) &&
      this.#status.runAction("Removing…", "Not removed.", async () => {
        await sendSlowRequest(getReceiverUrl(name), "DELETE");
        await this.load();
      });
    return h(
      "div",
      { class: "row receiver" },
      h("strong", {}, name),
      h("span", { class: "note" }, `${listing.transport}, ${listing.address}…`),
      h(
        "span",
        { class: "row align-end" },
        h(
          "button",
          { "data-key": name, "aria-label": `Send test to ${name}`, onclick: sendTest },
          "Send test",
        ),
        isEditable && [
          h(
            "button",
            { "aria-label": `Change ${name}`, onclick: () => this.#showForm(listing, true) },
            "Change",
          ),
          h(
            "button",
            { class: "borderless", "aria-label": `Remove ${name}`, onclick: removeReceiver },
            createIcon("cross"),
          ),
        ],
      ),
    );
  }
}

/** Resolves to the section's {hasUnsavedChanges}. */
export async function mountReceiversSection({ body, signal }) {
  const list = new ReceiverList(body, signal);
  await list.load();
  return { hasUnsavedChanges: () => list.form?.isChanged };
}
