op: rope_half
summary: Rotary position embedding that pairs each feature of the first half with its match in the second.

include: [shared/rotation.yaml]
axes:
  token: x.shape[:-1]
  feature: {run: "x.shape[-1:]", split: [side = 2, pair]}
