op: biased_router
summary: Rank by a sigmoid with a bias, weigh without the bias, and also give the worst and a row's total.
axes: {token: "x.shape[:-1]", expert: "x.shape[-1]", place: {size: k}}
inputs: {x: [token, expert], bias: [expert]}
params: {k: {type: int32, assume: nonnegative}}
outputs:
  y: [token, place]
  best: {axes: [token, place], dtype: int32}
  worst: {axes: [token, place], dtype: int32}
  total: [token]
forward: |
  best = ArgTop(x + bias, expert, place)
  worst = ArgTop(-x, expert, place)
  score = At(sigmoid(x), expert, best)
  y = score / (1 + Sum(score, place))
  total = Sum(x**2, expert)
backward: {wrt: [x], reads: [x, best]}
