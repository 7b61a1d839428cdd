// A challenge's statuses, worded by what they mean for the claim.

export const STATUSES = {
  open: { look: "degraded", label: "awaits an answer", verb: "challenged" },
  answered: { look: "degraded", label: "answered, still open", verb: "gave evidence for" },
  withdrawn: { look: "failed", label: "claim withdrawn", verb: "withdrew" },
  accepted: { look: "done", label: "evidence accepted", verb: "accepted the evidence for" },
  upheld: { look: "failed", label: "claim ruled wrong", verb: "upheld the challenge of" },
  dismissed: { look: "done", label: "claim stands", verb: "dismissed the challenge of" },
};

export const isOpen = ({ status }) => status === "open" || status === "answered";
export const mayBeRuledOn = (run) => run.status === "live" || run.status === "paused";
