op: topk_router
summary: Choose each token's most likely experts, the best first, and give their softmax weights.

axes:
  token: logits.shape[:-1]
  expert: logits.shape[-1]
  place: {size: k}
inputs:
  logits: [token, expert]
params:
  k: {type: int32, assume: positive, doc: How many experts a token gets. At most as many as there are.}
outputs:
  weights: [token, place]
  experts: {axes: [token, place], dtype: int32, doc: "Of equal logits, the lower index comes first."}

forward: experts = ArgTop(logits, expert, place)

backward:
  reads: [logits, experts]

modes:
  normalise:
    default: all
    values:
      all:
        forward: |
          top = MaxOver(logits, expert)
          weights = exp(At(logits, expert, experts, -oo) - top) / Sum(exp(logits - top), expert)
      chosen:
        forward: |
          score = At(logits, expert, experts, -oo)
          scaled = exp(score - MaxOver(score, place))
          weights = scaled / Sum(scaled, place)
