// One challenged claim: the evidence of both sides, and an operator's ruling.

import { useAct, useDraft } from "../core/act.js";
import { count } from "../core/format.js";
import { html, useState } from "../core/html.js";
import { runLink } from "../core/routes.js";
import { ActButton, Confirm, DecisionCard, Overtaken } from "../parts/decision.js";
import { Card, Empty, Freshness, Pending, useTitle } from "../parts/layout.js";
import { Exact, Id } from "../parts/value.js";
import { useStanding } from "../run/history.js";
import { Challenge } from "./list.js";
import { isOpen, mayBeRuledOn } from "./statuses.js";

const RULINGS = {
  upheld: {
    title: "Rule that this claim is wrong?",
    label: "Uphold the challenge",
    kind: "danger solid",
    done: "Recorded: the claim is wrong.",
  },
  dismissed: {
    title: "Rule that this claim stands?",
    label: "Dismiss the challenge",
    kind: "primary",
    done: "Recorded: the claim stands.",
  },
};

export function ChallengePage({ scope, run, edge, claim }) {
  const poll = useStanding(scope, run);
  const standing = poll.data;
  const challenges = standing?.challenges.filter((each) => each.edge === edge && each.claim === claim);
  useTitle(`Claim ${claim}`);
  return html`
    <header class="heading">
      <p class="crumbs"><span>${scope}</span><a href=${runLink(scope, run)}><${Id} of=${run} /></a></p>
      <h1>Claim “<${Id} of=${claim} />”</h1>
      <div class="badges"><${Freshness} poll=${poll} /></div>
    </header>
    ${!standing && html`<${Pending} poll=${poll} />`}
    ${challenges?.length === 0 && html`<div class="card"><${Empty}>This run has no challenge of this claim.<//></div>`}
    ${
      challenges?.length > 0 &&
      html`
      <div class="split effect">
        <${Card} title="Challenges">
          <ul class="body entries">${challenges.map((each) => html`<${Challenge} challenge=${each} />`)}</ul>
        <//>
        <${Ruling} key=${challenges.length} open=${challenges.filter(isOpen)} refresh=${poll.refresh}
          ...${{ standing, edge, claim }} />
      </div>
    `
    }
  `;
}

function Ruling({ standing, edge, claim, open, refresh }) {
  const { scope, run } = standing;
  const [note, setNote, noteSent] = useDraft("ruling", scope, run, edge, claim);
  // With the challenges as they were at the press: evidence that arrives behind the dialog has not been read.
  const [asked, setAsked] = useState(null);
  const { act, busy, outcome } = useAct(refresh);
  const closed = !open.length || !mayBeRuledOn(standing);
  const overtaken = asked && (closed || JSON.stringify(asked.open) !== JSON.stringify(open));
  const next = whoIsNext(standing, open);

  async function rule() {
    const event = { scope, run, type: "challenge", edge, claim, status: asked.status, note: note.trim() || undefined };
    if (await act(event, RULINGS[asked.status].done)) noteSent();
  }

  const ask = (status) => () => setAsked({ status, open });
  const buttons = html`
    <${ActButton} icon="check" off=${busy || closed} onPress=${ask("dismissed")}>It stands<//>
    <${ActButton} icon="cross" off=${busy || closed} onPress=${ask("upheld")}>It is wrong<//>
  `;
  return html`
    <${DecisionCard} title="Rule on the claim" needs="control" ...${{ next, note, setNote, outcome, buttons }}>
      <p class="advice">${next}</p>
      ${
        asked &&
        html`
        <${Confirm} ...${RULINGS[asked.status]} off=${overtaken} onConfirm=${rule} onClose=${() => setAsked(null)}>
          <div class="intent"><${Exact} of=${asked.open.at(-1).statement} /></div>
          <p>This closes ${count(asked.open.length, "challenge")}. It does not stop the run or reject any effect.</p>
          ${overtaken && html`<${Overtaken} subject="challenge" />`}
        <//>
      `
      }
    <//>
  `;
}

function whoIsNext(standing, open) {
  if (!open.length) return "No challenge of this claim is open.";
  if (!mayBeRuledOn(standing)) return `The run is ${standing.status}, so nobody can rule on this claim.`;
  const agents = open.some(({ status }) => status === "open")
    ? "its author to answer or withdraw it"
    : "the challenger to accept the evidence";
  return `It waits for ${agents}, or for an operator to rule. While it is open, the run cannot count as a verified success.`;
}
