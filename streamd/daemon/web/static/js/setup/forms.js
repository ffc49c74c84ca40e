// Form controls, notices and loading that the setup views share.

import { request } from "../core/api.js";
import { createNotice } from "../core/components.js";
import { h, setChildren } from "../core/dom.js";

const RETRY_INTERVAL_MS = 2000;
// A save parses a possibly large config several times, and a probe may wait for a keyframe.
const SLOW_REQUEST_TIMEOUT_MS = 90_000;

export const sendSlowRequest = (url, method, body) =>
  request(url, method, body, { timeoutMs: SLOW_REQUEST_TIMEOUT_MS });

/** JSON with sorted keys, so that equal values give equal text. */
export const serializeCanonically = (value) =>
  JSON.stringify(value, (_, item) =>
    item?.constructor === Object
      ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1)))
      : item,
  );

export const areEqual = (a, b) => serializeCanonically(a) === serializeCanonically(b);

export const createCard = (title, ...children) =>
  h("section", { class: "card form-card" }, h("h2", {}, title), children);

export const createField = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/** An input bound to `object[key]`. */
export const createTextInput = (object, key, attributes = {}) =>
  h("input", {
    value: object[key],
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    ...attributes,
    oninput: ({ target }) => (object[key] = target.type === "password" ? target.value : target.value.trim()),
  });

/** A number input bound to `object[key]`, which is undefined while the input is empty. */
export const createNumberInput = (object, key, attributes = {}) =>
  h("input", {
    type: "number",
    step: "any",
    value: object[key],
    ...attributes,
    oninput: ({ target }) => (object[key] = target.value === "" ? undefined : target.valueAsNumber),
  });

export const createCheckbox = (label, checked, onChange) =>
  h(
    "label",
    { class: "checkbox" },
    h("input", { type: "checkbox", checked, oninput: ({ target }) => onChange(target.checked) }),
    label,
  );

/** Checkboxes that add each of `choices` to the array `object[key]`, or remove it. */
export function createChecklist(legend, object, key, choices, getLabel = (choice) => choice) {
  const toggleChoice = (choice, checked) =>
    (object[key] = checked ? [...object[key], choice] : object[key].filter((other) => other !== choice));
  return h(
    "fieldset",
    { class: "checklist" },
    h("legend", {}, legend),
    [...new Set([...choices, ...object[key]])].map((choice) =>
      createCheckbox(getLabel(choice), object[key].includes(choice), (checked) =>
        toggleChoice(choice, checked),
      ),
    ),
  );
}

/** A live region for the outcome of an action. */
export class StatusRegion {
  element = h("div", { class: "save-result", role: "status" });
  #isBusy = false;

  show(...children) {
    setChildren(this.element, children);
    this.element.scrollIntoView({ block: "nearest" });
  }

  clear() {
    if (!this.#isBusy) setChildren(this.element);
  }

  /** Show `progressText`, then what `action` resolves to, or its error. Ignored while another one runs. */
  async runAction(progressText, errorPrefix, action) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    this.show(createNotice("neutral", progressText));
    try {
      this.show(await action());
    } catch (error) {
      this.show(createNotice("critical", `${errorPrefix} ${error.message}`));
    } finally {
      this.#isBusy = false;
    }
  }
}

/** Resolve to the response for `getUrl()`, retrying and showing each failure in `element`; null on abort. */
export async function loadWithRetry(getUrl, element, signal) {
  while (!signal.aborted) {
    try {
      const payload = await request(getUrl());
      return signal.aborted ? null : payload;
    } catch (error) {
      setChildren(element, createNotice("warning", `${error.message} Retrying…`));
      await new Promise((resolve) => setTimeout(resolve, RETRY_INTERVAL_MS));
    }
  }
  return null;
}
