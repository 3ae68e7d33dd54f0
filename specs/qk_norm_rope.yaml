op: qk_norm_rope
summary: Take the RMS norm of each query and key head, and turn it by the angles of its token's position.

axes:
  token: qk.shape[:-2]
  head: qk.shape[-2]
  feature: {run: "qk.shape[-1:]", split: [side = 2, pair]}
  position: cos.shape[:1]
inputs:
  qk: {axes: [token, head, feature], doc: "The query heads, then the key heads."}
  q_weight: [feature]
  k_weight: [feature]
  cos: {axes: [position, pair], doc: The cosine of each pair's angle. A pair has one feature of each half.}
  sin: [position, pair]
  positions: {axes: [token], dtype: int64, doc: One that is outside the tables gives zeros.}
params:
  q_heads: {type: int32, doc: How many of the heads are queries.}
  epsilon: {type: float, default: 1e-6, assume: nonnegative, doc: Added to the mean square.}
outputs:
  y: [token, head, feature]
saved:
  rstd: [token, head]

forward: |
  rstd = 1 / sqrt(Mean(qk**2, feature) + epsilon)
  normed = qk * rstd * (q_weight if head < q_heads else k_weight)
  turned = -Partner(normed, side) if side == 0 else Partner(normed, side)
  y = normed * At(cos, position, positions) + turned * At(sin, position, positions)

backward:
  wrt: [qk, q_weight, k_weight]
