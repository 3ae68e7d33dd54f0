"""A training step and decoding of a Llama of 1B parameters in bfloat16, with and without `patch`.

    python benchmarks/patched_llama.py [--tiny] [WAY ...]

It needs transformers, and a card with 40 GB. A step is the forward and the backward of 4 x 2,048 tokens, with
no optimizer. Decoding is greedy, for one sequence. Liger is timed if it is installed. --tiny runs anywhere,
and only shows that the script works.
"""

import argparse
import statistics
import time
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import opsmith.torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FULL = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "vocab_size": 128256}
TINY = {"hidden_size": 128, "intermediate_size": 48, "num_hidden_layers": 1, "vocab_size": 100}
REPEATS, DECODED = 7, 32


def compiled(model):
    for layer in model.model.layers:
        layer.compile()
    model.loss_function = torch.compile(model.loss_function)


def liger(model):
    from liger_kernel.transformers import apply_liger_kernel_to_llama

    apply_liger_kernel_to_llama(model=model)


WAYS = {"eager": lambda model: None, "compile": compiled, "liger": liger, "patch": opsmith.torch.patch}


def milliseconds(work):
    start = time.perf_counter()
    work()
    getattr(torch, DEVICE).synchronize()
    return 1000 * (time.perf_counter() - start)


def median_milliseconds(*works):
    """Of each, taken in turns, after two turns that compile and warm up."""
    turns = [[milliseconds(work) for work in works] for _ in range(2 + REPEATS)]
    return [statistics.median(times) for times in zip(*turns[2:], strict=True)]


def llama_and_tokens(is_tiny):
    sizes, shape = (TINY, (2, 8)) if is_tiny else (FULL, (4, 2048))
    config = LlamaConfig(**sizes, num_attention_heads=32, num_key_value_heads=8, tie_word_embeddings=True)
    with torch.device(DEVICE):
        return LlamaForCausalLM(config).bfloat16(), torch.randint(sizes["vocab_size"], shape)


def decode(model, tokens):
    model.eval().generate(tokens[:1, :8], min_new_tokens=DECODED, max_new_tokens=DECODED, do_sample=False)


def measure(way, is_tiny):
    model, tokens = llama_and_tokens(is_tiny)
    WAYS[way](model)

    def step():
        model.zero_grad()
        model(input_ids=tokens, labels=tokens, use_cache=False).loss.backward()

    (step_time,) = median_milliseconds(step)
    peak = f"{torch.cuda.max_memory_allocated() / 1e9:.1f}" if DEVICE == "cuda" else ""
    # The host's speed drifts, so an eager model takes turns with the patched one. Liger would patch both.
    models = [model, llama_and_tokens(is_tiny)[0]] if way == "patch" else [] if way == "compile" else [model]
    times = median_milliseconds(*(partial(decode, own, tokens) for own in models))
    per_token = " against eager's ".join(f"{own / DECODED:.1f}" for own in times)
    return f"| {way} | {step_time:.0f} | {peak} | {per_token} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ways", nargs="*", metavar="WAY", help=", ".join(WAYS))
    parser.add_argument("--tiny", action="store_true")
    options = parser.parse_args()
    print(torch.cuda.get_device_name() if DEVICE == "cuda" else "The CPU, with emulated kernels")
    print("| | step, ms | peak GB | decode, ms a token |\n| --- | --- | --- | --- |")
    for way in options.ways or [way for way in WAYS if way != "liger" or find_spec("liger_kernel")]:
        # A process of its own, since Liger patches whole classes.
        with get_context("spawn").Pool(1) as pool:
            print(pool.apply(measure, (way, options.tiny)), flush=True)


if __name__ == "__main__":
    main()
