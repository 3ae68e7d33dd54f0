# Formulas as their sources give them, for benchmarks/accuracy.py. See docs/accuracy.md.
# `inputs` gives each tensor's domain, from edge_inputs.py, or a param's value. `c` is the axis of a row.
# In `torch`, F, S, LA and D are torch's nn.functional, special, linalg and distributions.

# Activations
sigmoid:
  source: torch.nn.Sigmoid
  inputs: {x: real}
  forward: y = 1 / (1 + exp(-x))
  torch: torch.sigmoid(x)
logistic:
  source: the logistic function
  inputs: {x: real}
  forward: y = exp(x) / (1 + exp(x))
  torch: torch.sigmoid(x)
logistic_survival:
  source: the logistic distribution
  inputs: {x: real}
  forward: p = 1 / (1 + exp(-x)); y = 1 - p
  torch: torch.sigmoid(-x)
tanh:
  source: torch.nn.Tanh
  inputs: {x: real}
  forward: y = (exp(x) - exp(-x)) / (exp(x) + exp(-x))
  torch: torch.tanh(x)
tanh_doubled:
  source: tanh with one exponential
  inputs: {x: real}
  forward: e = exp(2*x); y = (e - 1) / (e + 1)
  torch: torch.tanh(x)
lecun_tanh:
  source: LeCun et al., Efficient BackProp
  inputs: {x: real}
  forward: y = 1.7159 * tanh(2 * x / 3)
  torch: 1.7159 * torch.tanh(2 * x / 3)
tanhshrink:
  source: torch.nn.Tanhshrink
  inputs: {x: real}
  forward: y = x - tanh(x)
  torch: F.tanhshrink(x)
softplus:
  source: Dugas et al., softplus
  inputs: {x: real}
  forward: y = log(1 + exp(x))
  torch: F.softplus(x)
softplus_beta:
  source: torch.nn.Softplus
  inputs: {x: real, beta: 2.5}
  forward: y = 1 / beta * log(1 + exp(beta * x))
  torch: F.softplus(x, beta)
shifted_softplus:
  source: SchNet
  inputs: {x: real}
  forward: y = log(0.5 * exp(x) + 0.5)
  torch: F.softplus(x) - math.log(2)
inverse_softplus:
  source: torch.distributions.SoftplusTransform
  inputs: {x: positive}
  forward: y = log(exp(x) - 1)
  torch: D.SoftplusTransform().inv(x)
log_sigmoid:
  source: torch.nn.LogSigmoid
  inputs: {x: real}
  forward: y = log(1 / (1 + exp(-x)))
  torch: F.logsigmoid(x)
silu:
  source: torch.nn.SiLU
  inputs: {x: real}
  forward: y = x * (1 / (1 + exp(-x)))
  torch: F.silu(x)
swish:
  source: Ramachandran et al., Swish
  inputs: {x: real, beta: 1.5}
  forward: y = x / (1 + exp(-beta * x))
  torch: F.silu(beta * x) / beta
mish:
  source: Misra, Mish
  inputs: {x: real}
  forward: sp = log(1 + exp(x)); y = x * tanh(sp)
  torch: F.mish(x)
gelu:
  source: Hendrycks and Gimpel, GELU
  inputs: {x: real}
  forward: y = x * 0.5 * (1 + erf(x / sqrt(2)))
  torch: F.gelu(x)
gelu_tanh:
  source: torch.nn.GELU
  inputs: {x: real}
  forward: y = 0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))
  torch: F.gelu(x, approximate="tanh")
quick_gelu:
  source: CLIP
  inputs: {x: real}
  forward: y = x * sigmoid(1.702 * x)
  torch: x * torch.sigmoid(1.702 * x)
elu:
  source: torch.nn.ELU
  inputs: {x: real, alpha: 1.5}
  forward: y = Piecewise((x, x > 0), (alpha * (exp(x) - 1), True))
  torch: F.elu(x, alpha)
celu:
  source: torch.nn.CELU
  inputs: {x: real, alpha: 2.0}
  forward: y = Max(0, x) + Min(0, alpha * (exp(x / alpha) - 1))
  torch: F.celu(x, alpha)
selu:
  source: torch.nn.SELU
  inputs: {x: real}
  forward: y = 1.0507009873554805 * (Max(0, x) + Min(0, 1.6732632423543772 * (exp(x) - 1)))
  torch: F.selu(x)
softsign:
  source: torch.nn.Softsign
  inputs: {x: real}
  forward: y = x / (1 + Abs(x))
  torch: F.softsign(x)
hardswish:
  source: Howard et al., MobileNetV3
  inputs: {x: real}
  forward: y = x * Min(Max(x + 3, 0), 6) / 6
  torch: F.hardswish(x)
leaky_relu:
  source: torch.nn.LeakyReLU
  inputs: {x: real, slope: 0.01}
  forward: y = Max(0, x) + slope * Min(0, x)
  torch: F.leaky_relu(x, slope)
squared_relu:
  source: So et al., Primer
  inputs: {x: real}
  forward: y = Max(x, 0)**2
  torch: F.relu(x).square()
squareplus:
  source: Barron, Squareplus
  inputs: {x: real}
  forward: y = (x + sqrt(x**2 + 4)) / 2
  torch: (x + torch.sqrt(x * x + 4)) / 2
isru:
  source: Carlile et al., ISRU
  inputs: {x: real}
  forward: y = x / sqrt(1 + x**2)
  torch: x * torch.rsqrt(1 + x * x)
glu:
  source: Dauphin et al., GLU
  inputs: {a: real, b: real}
  forward: y = a * 1 / (1 + exp(-b))
  torch: F.glu(torch.cat([a, b], -1))
swiglu:
  source: Shazeer, GLU variants
  inputs: {a: real, b: real}
  forward: swish = a / (1 + exp(-a)); y = swish * b
  torch: F.silu(a) * b
geglu:
  source: Shazeer, GLU variants
  inputs: {a: real, b: real}
  forward: cdf = (1 + erf(a / sqrt(2))) / 2; y = a * cdf * b
  torch: F.gelu(a) * b
soft_cap:
  source: Gemma 2
  inputs: {x: real, cap: 30.0}
  forward: y = cap * tanh(x / cap)
  torch: cap * torch.tanh(x / cap)
snake:
  source: Ziyin et al., Snake
  inputs: {x: real, a: 0.5}
  forward: y = x + sin(a * x)**2 / a
  torch: x + torch.sin(a * x).square() / a
symlog:
  source: Hafner et al., DreamerV3
  inputs: {x: real}
  forward: y = sign(x) * log(Abs(x) + 1)
  torch: torch.copysign(torch.log1p(x.abs()), x)
symexp:
  source: Hafner et al., DreamerV3
  inputs: {x: real}
  forward: y = sign(x) * (exp(Abs(x)) - 1)
  torch: torch.copysign(torch.expm1(x.abs()), x)
softmax:
  source: torch.nn.Softmax
  inputs: {x: logits}
  forward: y = exp(x) / Sum(exp(x), c)
  torch: F.softmax(x, -1)
softmax_temperature:
  source: Hinton et al., distillation
  inputs: {z: logits, T: 0.5}
  forward: e = exp(z / T); total = Sum(e, c); y = e / total
  torch: F.softmax(z / T, -1)
softmin:
  source: torch.nn.Softmin
  inputs: {x: real}
  forward: y = exp(-x) / Sum(exp(-x), c)
  torch: F.softmin(x, -1)
log_softmax:
  source: torch.nn.LogSoftmax
  inputs: {x: logits}
  forward: y = log(exp(x) / Sum(exp(x), c))
  torch: F.log_softmax(x, -1)
log_softmax_difference:
  source: Goodfellow et al., Deep Learning
  inputs: {x: logits}
  forward: y = x - log(Sum(exp(x), c))
  torch: F.log_softmax(x, -1)
softmax_one:
  source: Miller, Attention Is Off By One
  inputs: {x: logits}
  forward: y = exp(x) / (1 + Sum(exp(x), c))
  torch: F.softmax(F.pad(x, (0, 1)), -1)[:, :-1]
biased_softmax:
  source: Press et al., ALiBi
  inputs: {s: real, b: real}
  forward: e = exp(s / sqrt(64) + b); y = e / Sum(e, c)
  torch: F.softmax(s / 8 + b, -1)
gumbel_softmax:
  source: Jang et al., Gumbel-Softmax
  inputs: {p: simplex, g: real, tau: 0.5}
  forward: e = exp((log(p) + g) / tau); y = e / Sum(e, c)
  torch: F.softmax((p.log() + g) / tau, -1)
logsumexp:
  source: torch.logsumexp
  inputs: {x: logits}
  forward: y = log(Sum(exp(x), c))
  torch: torch.logsumexp(x, -1)
logsumexp_shifted:
  source: the log-sum-exp trick
  inputs: {x: logits}
  forward: m = MaxOver(x, c); y = m + log(Sum(exp(x - m), c))
  torch: torch.logsumexp(x, -1)
mellowmax:
  source: Asadi and Littman, mellowmax
  inputs: {x: real, omega: 5.0}
  forward: y = log(Mean(exp(omega * x), c)) / omega
  torch: (torch.logsumexp(omega * x, -1) - math.log(x.shape[-1])) / omega
boltzmann_mean:
  source: the Boltzmann operator
  inputs: {x: real}
  forward: y = Sum(x * exp(x), c) / Sum(exp(x), c)
  torch: (x * F.softmax(x, -1)).sum(-1)

# Norms
layer_norm:
  source: torch.nn.LayerNorm
  inputs: {x: real, eps: 1.0e-5}
  forward: mu = Mean(x, c); var = Mean((x - mu)**2, c); y = (x - mu) / sqrt(var + eps)
  torch: F.layer_norm(x, x.shape[-1:], eps=eps)
layer_norm_moments:
  source: flax.linen.LayerNorm
  inputs: {x: real, eps: 1.0e-5}
  forward: mu = Mean(x, c); var = Mean(x**2, c) - mu**2; y = (x - mu) / sqrt(var + eps)
  torch: F.layer_norm(x, x.shape[-1:], eps=eps)
rms_norm:
  source: torch.nn.RMSNorm
  inputs: {x: real, eps: 1.0e-6}
  forward: y = x / sqrt(eps + Sum(x**2, c) / Size(c))
  torch: F.rms_norm(x, x.shape[-1:], eps=eps)
normalize:
  source: torch.nn.functional.normalize
  inputs: {x: real, eps: 1.0e-12}
  forward: y = x / Max(sqrt(Sum(x**2, c)), eps)
  torch: F.normalize(x, dim=-1, eps=eps)
variance:
  source: the variance from two moments
  inputs: {x: real}
  forward: y = Mean(x**2, c) - Mean(x, c)**2
  torch: torch.var(x, -1, correction=0)
std:
  source: torch.std
  inputs: {x: real}
  forward: y = sqrt(Sum((x - Mean(x, c))**2, c) / (Size(c) - 1))
  torch: torch.std(x, -1)
squash:
  source: Sabour et al., capsules
  inputs: {x: real}
  forward: n2 = Sum(x**2, c); y = n2 / (1 + n2) * x / sqrt(n2)
  torch: (n := LA.vector_norm(x, dim=-1, keepdim=True)) / (1 + n * n) * x

# Functions of torch and torch.special
logaddexp:
  source: torch.logaddexp
  inputs: {x: real, t: real}
  forward: y = log(exp(x) + exp(t))
  torch: torch.logaddexp(x, t)
logaddexp2:
  source: torch.logaddexp2
  inputs: {x: real, t: real}
  forward: y = log(2**x + 2**t, 2)
  torch: torch.logaddexp2(x, t)
log1mexp:
  source: Maechler, log(1 - exp(-a))
  inputs: {a: positive}
  forward: y = log(1 - exp(-a))
  torch: torch.where(a < 0.693, torch.log(-torch.expm1(-a)), torch.log1p(-torch.exp(-a.clamp(min=0.5))))
log1p:
  source: torch.log1p
  inputs: {x: nonnegative}
  forward: y = log(x + 1)
  torch: torch.log1p(x)
expm1:
  source: torch.special.expm1
  inputs: {x: real}
  forward: y = E**x - 1
  torch: torch.expm1(x)
logit:
  source: torch.special.logit
  inputs: {p: probability}
  forward: y = log(p / (1 - p))
  torch: S.logit(p)
probit:
  source: torch.special.ndtri
  inputs: {p: probability}
  forward: y = sqrt(2) * erfinv(2*p - 1)
  torch: S.ndtri(p)
ndtr:
  source: torch.special.ndtr
  inputs: {x: real}
  forward: y = (1 + erf(x / sqrt(2))) / 2
  torch: S.ndtr(x)
log_ndtr:
  source: torch.special.log_ndtr
  inputs: {x: real}
  forward: y = log(0.5 * (1 + erf(x / sqrt(2))))
  torch: S.log_ndtr(x)
erfc:
  source: torch.special.erfc
  inputs: {x: real}
  forward: y = 1 - erf(x)
  torch: S.erfc(x)
erfcx:
  source: torch.special.erfcx
  inputs: {x: real}
  forward: y = exp(x**2) * erfc(x)
  torch: S.erfcx(x)
sinc:
  source: torch.special.sinc
  inputs: {x: real}
  forward: y = Piecewise((1, x == 0), (sin(pi * x) / (pi * x), True))
  torch: S.sinc(x)
entr:
  source: torch.special.entr
  inputs: {x: nonnegative}
  forward: y = -x * log(x)
  torch: S.entr(x)
xlogy:
  source: torch.special.xlogy
  inputs: {x: nonnegative, t: nonnegative}
  forward: y = Piecewise((0, x == 0), (x * log(t), True))
  torch: S.xlogy(x, t)
xlog1py:
  source: torch.special.xlog1py
  inputs: {x: real, t: nonnegative}
  forward: y = x * log(1 + t)
  torch: S.xlog1py(x, t)
asinh:
  source: the inverse hyperbolic sine
  inputs: {x: real}
  forward: y = log(x + sqrt(x**2 + 1))
  torch: torch.asinh(x)
acosh:
  source: the inverse hyperbolic cosine
  inputs: {x: above_one}
  forward: y = log(x + sqrt(x**2 - 1))
  torch: torch.acosh(x)
atanh:
  source: Fisher's z transformation
  inputs: {rho: correlation}
  forward: y = 0.5 * log((1 + rho) / (1 - rho))
  torch: torch.atanh(rho)
sinh:
  source: the hyperbolic sine
  inputs: {x: real}
  forward: y = (exp(x) - exp(-x)) / 2
  torch: torch.sinh(x)
hypot:
  source: torch.hypot
  inputs: {a: real, b: real}
  forward: y = sqrt(a**2 + b**2)
  torch: torch.hypot(a, b)
divide:
  source: torch.div
  inputs: {x: real, t: positive}
  forward: y = x / t
  torch: x / t
box_cox:
  source: Box and Cox
  inputs: {x: positive, lam: 0.25}
  forward: y = (x**lam - 1) / lam
  torch: torch.expm1(lam * x.log()) / lam
mu_law:
  source: ITU-T G.711
  inputs: {x: correlation, mu: 255.0}
  forward: y = sign(x) * log(1 + mu * Abs(x)) / log(1 + mu)
  torch: torch.copysign(torch.log1p(mu * x.abs()), x) / math.log1p(mu)
opacity:
  source: Mildenhall et al., NeRF
  inputs: {sigma: nonnegative, delta: positive}
  forward: y = 1 - exp(-sigma * delta)
  torch: -torch.expm1(-sigma * delta)

# Losses
mse:
  source: torch.nn.MSELoss
  inputs: {x: real, t: real}
  forward: y = Mean((x - t)**2, c)
  torch: F.mse_loss(x, t, reduction="none").mean(-1)
rmse:
  source: the root mean square error
  inputs: {x: real, t: real}
  forward: y = sqrt(Mean((x - t)**2, c))
  torch: LA.vector_norm(x - t, dim=-1) / math.sqrt(x.shape[-1])
msle:
  source: the squared logarithmic error
  inputs: {x: nonnegative, t: nonnegative}
  forward: y = (log(1 + x) - log(1 + t))**2
  torch: F.mse_loss(x.log1p(), t.log1p(), reduction="none")
huber:
  source: torch.nn.HuberLoss
  inputs: {x: real, t: real, delta: 1.0}
  forward: d = Abs(x - t); y = Piecewise((0.5 * d**2, d < delta), (delta * (d - 0.5 * delta), True))
  torch: F.huber_loss(x, t, reduction="none", delta=delta)
smooth_l1:
  source: torch.nn.SmoothL1Loss
  inputs: {x: real, t: real, beta: 0.5}
  forward: y = 0.5 * (x - t)**2 / beta if Abs(x - t) < beta else Abs(x - t) - 0.5 * beta
  torch: F.smooth_l1_loss(x, t, reduction="none", beta=beta)
pseudo_huber:
  source: Charbonnier et al.
  inputs: {x: real, delta: 2.0}
  forward: y = delta**2 * (sqrt(1 + (x / delta)**2) - 1)
  torch: delta**2 * (torch.sqrt(1 + (x / delta)**2) - 1)
log_cosh:
  source: the log-cosh loss
  inputs: {x: real, t: real}
  forward: y = log(cosh(x - t))
  torch: (x - t) + F.softplus(-2 * (x - t)) - math.log(2)
cauchy_loss:
  source: Barron, a general robust loss
  inputs: {x: real, s: 2.0}
  forward: y = log(0.5 * (x / s)**2 + 1)
  torch: torch.log1p(0.5 * (x / s)**2)
welsch_loss:
  source: Barron, a general robust loss
  inputs: {x: real, s: 2.0}
  forward: y = 1 - exp(-0.5 * (x / s)**2)
  torch: -torch.expm1(-0.5 * (x / s)**2)
bce:
  source: torch.nn.BCELoss
  inputs: {p: probability, t: bit}
  forward: y = -(t * log(p) + (1 - t) * log(1 - p))
  torch: F.binary_cross_entropy(p, t, reduction="none")
bce_logits:
  source: torch.nn.BCEWithLogitsLoss
  inputs: {x: real, t: fraction}
  forward: s = 1 / (1 + exp(-x)); y = -(t * log(s) + (1 - t) * log(1 - s))
  torch: F.binary_cross_entropy_with_logits(x, t, reduction="none")
bce_logits_weighted:
  source: torch.nn.BCEWithLogitsLoss
  inputs: {x: real, t: bit, w: 3.0}
  forward: y = -(w * t * log(sigmoid(x)) + (1 - t) * log(1 - sigmoid(x)))
  torch: F.binary_cross_entropy_with_logits(x, t, reduction="none", pos_weight=x.new_tensor(w))
bce_logits_tensorflow:
  source: tf.nn.sigmoid_cross_entropy_with_logits
  inputs: {x: real, t: bit}
  forward: y = Max(x, 0) - x * t + log(1 + exp(-Abs(x)))
  torch: F.binary_cross_entropy_with_logits(x, t, reduction="none")
soft_margin:
  source: torch.nn.SoftMarginLoss
  inputs: {x: real, t: sign}
  forward: y = log(1 + exp(-t * x))
  torch: F.soft_margin_loss(x, t, reduction="none")
multilabel_soft_margin:
  source: torch.nn.MultiLabelSoftMarginLoss
  inputs: {x: real, t: bit}
  forward: y = -Mean(t * log((1 + exp(-x))**-1) + (1 - t) * log(exp(-x) / (1 + exp(-x))), c)
  torch: F.multilabel_soft_margin_loss(x, t, reduction="none")
focal:
  source: Lin et al., focal loss
  inputs: {x: real, t: bit}
  forward: p = sigmoid(x); pt = t * p + (1 - t) * (1 - p); y = -0.25 * (1 - pt)**2 * log(pt)
  torch: 0.25 * torch.sigmoid((1 - 2 * t) * x)**2 * F.binary_cross_entropy_with_logits(x, t, reduction="none")
cross_entropy:
  source: torch.nn.CrossEntropyLoss
  inputs: {x: real, k: label}
  forward: y = -log(exp(At(x, c, k)) / Sum(exp(x), c))
  torch: F.cross_entropy(x, k, reduction="none")
cross_entropy_soft:
  source: torch.nn.CrossEntropyLoss
  inputs: {x: real, t: simplex}
  forward: p = exp(x) / Sum(exp(x), c); y = -Sum(t * log(p), c)
  torch: F.cross_entropy(x, t, reduction="none")
label_smoothing:
  source: Szegedy et al., Inception v3
  inputs: {x: real, k: label, eps: 0.125}
  forward: q = (1 - eps) * (c == k) + eps / Size(c); logp = x - log(Sum(exp(x), c)); y = -Sum(q * logp, c)
  torch: F.cross_entropy(x, k, reduction="none", label_smoothing=eps)
info_nce:
  source: Chen et al., SimCLR
  inputs: {s: real, k: label, tau: 0.0625}
  forward: e = exp(s / tau); y = -log(Sum(e * (c == k), c) / Sum(e, c))
  torch: F.cross_entropy(s / tau, k, reduction="none")
z_loss:
  source: Chowdhery et al., PaLM
  inputs: {x: real}
  forward: Z = Sum(exp(x), c); y = 1e-4 * log(Z)**2
  torch: 1e-4 * torch.logsumexp(x, -1)**2
kl_div:
  source: torch.nn.KLDivLoss
  inputs: {x: real, t: nonnegative}
  forward: y = t * (log(t) - x)
  torch: F.kl_div(x, t, reduction="none")
distillation:
  source: Hinton et al., distillation
  inputs: {s: real, t: real, T: 2.0}
  forward: p = exp(t / T) / Sum(exp(t / T), c); q = exp(s / T) / Sum(exp(s / T), c); y = T**2 * Sum(p * log(p / q), c)
  torch: T**2 * F.kl_div(F.log_softmax(s / T, -1), F.log_softmax(t / T, -1), reduction="none", log_target=True).sum(-1)
poisson_nll:
  source: torch.nn.PoissonNLLLoss
  inputs: {x: real, t: count}
  forward: y = exp(x) - t * x
  torch: F.poisson_nll_loss(x, t, reduction="none")
gaussian_nll:
  source: torch.nn.GaussianNLLLoss
  inputs: {x: real, t: real, var: positive, eps: 1.0e-6}
  forward: v = Max(var, eps); y = (log(v) + (x - t)**2 / v) / 2
  torch: F.gaussian_nll_loss(x, t, var.clamp(min=eps), eps=eps, reduction="none")
margin_ranking:
  source: torch.nn.MarginRankingLoss
  inputs: {a: real, b: real, t: sign}
  forward: y = Max(0, -t * (a - b) + 0.5)
  torch: F.margin_ranking_loss(a, b, t, margin=0.5, reduction="none")
bradley_terry:
  source: Christiano et al., preferences
  inputs: {a: real, b: real}
  forward: y = -log(exp(a) / (exp(a) + exp(b)))
  torch: -F.logsigmoid(a - b)
dpo:
  source: Rafailov et al., DPO
  inputs: {a: real, b: real, beta: 0.125}
  forward: y = -log(sigmoid(beta * a - beta * b))
  torch: -F.logsigmoid(beta * a - beta * b)
gan_discriminator:
  source: Goodfellow et al., GANs
  inputs: {a: real, b: real}
  forward: y = -log(sigmoid(a)) - log(1 - sigmoid(b))
  torch: F.softplus(-a) + F.softplus(b)
vae_kl:
  source: Kingma and Welling, VAE
  inputs: {mu: real, logvar: real}
  forward: y = -0.5 * (1 + logvar - mu**2 - exp(logvar))
  torch: 0.5 * (mu * mu + torch.expm1(logvar) - logvar)
kl_estimator:
  source: Shao et al., GRPO
  inputs: {a: real, b: real}
  forward: ratio = exp(a) / exp(b); y = ratio - log(ratio) - 1
  torch: torch.expm1(a - b) - (a - b)
triplet:
  source: torch.nn.TripletMarginWithDistanceLoss
  inputs: {a: real, p: real, n: real}
  forward: y = Max(sqrt(Sum((a - p)**2, c)) - sqrt(Sum((a - n)**2, c)) + 1, 0)
  torch: F.triplet_margin_loss(a, p, n, eps=0, reduction="none")
dice:
  source: Milletari et al., V-Net
  inputs: {p: probability, t: bit}
  forward: y = 1 - 2 * Sum(p * t, c) / (Sum(p**2, c) + Sum(t**2, c))
  torch: 1 - 2 * (p * t).sum(-1) / (p * p + t * t).sum(-1)

# Log-densities, entropies and divergences
normal:
  source: the normal density
  inputs: {x: real, mu: real, sigma: positive}
  forward: pdf = exp(-(x - mu)**2 / (2 * sigma**2)) / (sigma * sqrt(2 * pi)); y = log(pdf)
  torch: D.Normal(mu, sigma).log_prob(x)
normal_log:
  source: the normal log-density
  inputs: {x: real, mu: real, sigma: positive}
  forward: y = -0.5 * ((x - mu) / sigma)**2 - log(sigma) - 0.5 * log(2 * pi)
  torch: D.Normal(mu, sigma).log_prob(x)
normal_entropy:
  source: the normal distribution
  inputs: {sigma: positive}
  forward: y = 0.5 * log(2 * pi * E * sigma**2)
  torch: D.Normal(0, sigma).entropy()
normal_kl:
  source: the normal distribution
  inputs: {mu: real, s1: positive, s2: positive}
  forward: y = log(s2 / s1) + (s1**2 + mu**2) / (2 * s2**2) - 1/2
  torch: D.kl_divergence(D.Normal(mu, s1), D.Normal(0, s2))
log_normal:
  source: the log-normal density
  inputs: {x: positive, mu: real}
  forward: y = -log(x * sqrt(2 * pi)) - (log(x) - mu)**2 / 2
  torch: D.LogNormal(mu, 1).log_prob(x)
laplace:
  source: the Laplace density
  inputs: {x: real, b: positive}
  forward: y = log(1 / (2 * b) * exp(-Abs(x) / b))
  torch: D.Laplace(0, b).log_prob(x)
cauchy:
  source: the Cauchy density
  inputs: {x: real, gamma: positive}
  forward: y = -log(pi * gamma * (1 + (x / gamma)**2))
  torch: D.Cauchy(0, gamma).log_prob(x)
cauchy_cdf:
  source: the Cauchy distribution
  inputs: {x: real}
  forward: y = atan(x) / pi + 1/2
  torch: D.Cauchy(0, 1).cdf(x)
logistic_density:
  source: the logistic density
  inputs: {x: real}
  forward: y = log(exp(-x) / (1 + exp(-x))**2)
  torch: F.logsigmoid(x) + F.logsigmoid(-x)
gumbel:
  source: the Gumbel density
  inputs: {x: real, beta: 2.0}
  forward: z = x / beta; y = -(z + exp(-z)) - log(beta)
  torch: D.Gumbel(0, beta).log_prob(x)
exponential:
  source: the exponential density
  inputs: {x: nonnegative, rate: positive}
  forward: y = log(rate * exp(-rate * x))
  torch: D.Exponential(rate).log_prob(x)
exponential_quantile:
  source: the exponential distribution
  inputs: {p: probability, rate: positive}
  forward: y = -log(1 - p) / rate
  torch: D.Exponential(rate).icdf(p)
weibull:
  source: the Weibull density
  inputs: {x: positive, lam: positive, k: 1.5}
  forward: y = log(k / lam) + (k - 1) * log(x / lam) - (x / lam)**k
  torch: D.Weibull(lam, k).log_prob(x)
gamma:
  source: the gamma density
  inputs: {x: positive, a: positive, b: positive}
  forward: y = a * log(b) + (a - 1) * log(x) - b * x - loggamma(a)
  torch: D.Gamma(a, b).log_prob(x)
beta:
  source: the beta density
  inputs: {x: probability, a: positive, b: positive}
  forward: logB = loggamma(a) + loggamma(b) - loggamma(a + b); y = (a - 1) * log(x) + (b - 1) * log(1 - x) - logB
  torch: D.Beta(a, b).log_prob(x)
dirichlet:
  source: the Dirichlet density
  inputs: {x: simplex, a: positive}
  forward: y = loggamma(Sum(a, c)) - Sum(loggamma(a), c) + Sum((a - 1) * log(x), c)
  torch: D.Dirichlet(a).log_prob(x)
student_t:
  source: Student's t density
  inputs: {x: real, nu: positive}
  forward: y = loggamma((nu + 1) / 2) - loggamma(nu / 2) - log(sqrt(nu * pi)) - (nu + 1) / 2 * log(1 + x**2 / nu)
  torch: D.StudentT(nu).log_prob(x)
poisson:
  source: the Poisson distribution
  inputs: {k: count, rate: nonnegative}
  forward: y = k * log(rate) - rate - loggamma(k + 1)
  torch: D.Poisson(rate).log_prob(k)
geometric:
  source: the geometric distribution
  inputs: {k: count, p: probability}
  forward: y = log((1 - p)**k * p)
  torch: D.Geometric(p).log_prob(k)
bernoulli_logits:
  source: the Bernoulli distribution
  inputs: {x: real, t: bit}
  forward: y = t * x - log(1 + exp(x))
  torch: D.Bernoulli(logits=x).log_prob(t)
negative_binomial:
  source: the negative binomial distribution
  inputs: {k: count, x: real, n: 5.0}
  forward: p = sigmoid(x); y = loggamma(k + n) - loggamma(k + 1) - loggamma(n) + n * log(1 - p) + k * log(p)
  torch: D.NegativeBinomial(n, logits=x).log_prob(k)
binary_entropy:
  source: Shannon
  inputs: {p: fraction}
  forward: y = -p * log(p) - (1 - p) * log(1 - p)
  torch: S.entr(p) - S.xlog1py(1 - p, -p)
entropy:
  source: Shannon
  inputs: {p: simplex}
  forward: y = -Sum(p * log(p), c)
  torch: S.entr(p).sum(-1)
softmax_entropy:
  source: Mnih et al., A3C
  inputs: {x: real}
  forward: p = exp(x) / Sum(exp(x), c); y = -Sum(p * log(p), c)
  torch: D.Categorical(logits=x).entropy()
kl:
  source: Kullback and Leibler
  inputs: {p: simplex, q: simplex}
  forward: y = Sum(p * log(p / q), c)
  torch: F.kl_div(q.log(), p, reduction="none").sum(-1)
jensen_shannon:
  source: Lin, Jensen-Shannon divergence
  inputs: {p: simplex, q: simplex}
  forward: m = (p + q) / 2; y = 0.5 * Sum(p * log(p / m), c) + 0.5 * Sum(q * log(q / m), c)
  torch: sum(F.kl_div(((p + q) / 2).log(), t, reduction="none").sum(-1) for t in (p, q)) / 2
gaussian_mixture:
  source: Bishop, mixture density networks
  inputs: {w: simplex, z: real}
  forward: y = log(Sum(w * exp(-z**2 / 2) / sqrt(2 * pi), c))
  torch: torch.logsumexp(w.log() + D.Normal(0, 1).log_prob(z), -1)
tanh_jacobian:
  source: Haarnoja et al., soft actor-critic
  inputs: {u: real}
  forward: y = log(1 - tanh(u)**2)
  torch: D.TanhTransform().log_abs_det_jacobian(u, None)

# Distances
l2_norm:
  source: torch.linalg.vector_norm
  inputs: {x: real}
  forward: y = sqrt(Sum(x**2, c))
  torch: LA.vector_norm(x, dim=-1)
p_norm:
  source: torch.linalg.vector_norm
  inputs: {x: real}
  forward: y = Sum(Abs(x)**3, c)**(1/3)
  torch: LA.vector_norm(x, 3, dim=-1)
euclidean:
  source: torch.cdist
  inputs: {a: real, b: real}
  forward: d = a - b; y = sqrt(Sum(d * d, c))
  torch: torch.cdist(a[:, None], b[:, None]).flatten()
squared_distance:
  source: the expanded square of a distance
  inputs: {a: real, b: real}
  forward: y = Sum(a**2, c) - 2 * Sum(a * b, c) + Sum(b**2, c)
  torch: F.mse_loss(a, b, reduction="none").sum(-1)
manhattan:
  source: torch.cdist
  inputs: {a: real, b: real}
  forward: y = Sum(Abs(a - b), c)
  torch: torch.cdist(a[:, None], b[:, None], 1).flatten()
chebyshev:
  source: torch.cdist
  inputs: {a: real, b: real}
  forward: y = MaxOver(Abs(a - b), c)
  torch: torch.cdist(a[:, None], b[:, None], math.inf).flatten()
pairwise_distance:
  source: torch.nn.PairwiseDistance
  inputs: {a: real, b: real, eps: 1.0e-6}
  forward: y = Sum(Abs(a - b + eps)**2, c)**0.5
  torch: F.pairwise_distance(a, b, eps=eps)
cosine:
  source: torch.nn.CosineSimilarity
  inputs: {a: real, b: real, eps: 1.0e-8}
  forward: na = sqrt(Sum(a**2, c)); nb = sqrt(Sum(b**2, c)); y = Sum(a * b, c) / (Max(na, eps) * Max(nb, eps))
  torch: F.cosine_similarity(a, b, -1, eps)
rbf:
  source: the Gaussian kernel
  inputs: {a: real, b: real, s: 2.0}
  forward: d = sqrt(Sum((a - b)**2, c)); y = exp(-d**2 / (2 * s**2))
  torch: torch.exp(-LA.vector_norm(a - b, dim=-1)**2 / (2 * s**2))
hellinger:
  source: the Hellinger distance
  inputs: {p: simplex, q: simplex}
  forward: y = sqrt(Sum((sqrt(p) - sqrt(q))**2, c)) / sqrt(2)
  torch: LA.vector_norm(p.sqrt() - q.sqrt(), dim=-1) / math.sqrt(2)
geometric_mean:
  source: the geometric mean
  inputs: {x: positive}
  forward: y = ProdOver(x, c)**(1 / Size(c))
  torch: x.log().mean(-1).exp()
