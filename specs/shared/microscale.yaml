# The scale of an OCP microscaling block: the power of two at or below its largest magnitude, over `top_power`,
# the largest one that an element can hold. floor(log2(amax)) would be one too high just below a power of two.
forward: |
  amax = MaxOver(Abs(x), member)
  nearest = Cast(amax, scale)
  scale = Piecewise((nearest / 2, nearest > amax), (nearest, True)) / top_power
  inverse = 1 / scale

backward:
  wrt: []
