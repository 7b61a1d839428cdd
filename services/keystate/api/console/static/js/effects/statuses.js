// An effect's statuses, in an operator's words.

import { html } from "../core/html.js";
import { Status } from "../parts/status.js";

export const UNSETTLED = ["sent", "unknown", "reconciling", "human_review"];

const LABELS = { planned: "awaits approval", sent: "awaits its receipt", unknown: "outcome unknown" };

export const EffectStatus = ({ of }) => html`<${Status} of=${of} label=${LABELS[of]} />`;
