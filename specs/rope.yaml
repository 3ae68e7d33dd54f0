op: rope
summary: Rotate each pair of adjacent features by an angle from tables of cosines and sines.

include: [shared/rotation.yaml]
axes:
  token: x.shape[:-1]
  feature: {run: "x.shape[-1:]", split: [pair, side = 2]}
