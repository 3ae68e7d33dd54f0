op: focal_loss
summary: The mean focal loss of logits against soft targets.

axes:
  element: x.shape[:]
inputs:
  x: [element]
  target: [element]
outputs:
  loss: []

forward: |
  miss = target + sigmoid(x) * (1 - 2 * target)
  loss = Mean(miss**2 * (softplus(x) - x * target), element)

backward:
  wrt: [x]
