op: rope
summary: Rotate each pair of adjacent features by an angle from tables of cosines and sines.

include: [shared/rotation.yaml]
axes:
  token: x.shape[:-1]
  feature: {run: "x.shape[-1:]", split: [pair, side = 2]}

c_api:
  miopenRoPEForward:
    forward: handle, [x], [cos], [sin], [y]
    with:
      - &like_tables assert count(cos) == count(sin), "cos and sin differ in their number of elements"
      - assert dtype(x) == dtype(y), NotImplemented("x and y differ in type")
  miopenRoPEBackward:
    backward: handle, [dy], [cos], [sin], [dx]
    with:
      - *like_tables
      - assert dtype(dy) == dtype(dx), NotImplemented("dy and dx differ in type")
