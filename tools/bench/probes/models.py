# SPDX-License-Identifier: MIT
"""Models in stock PyTorch, with random weights. Each gives a function that takes one step."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Step = Callable[[], torch.Tensor]

WORDS, PLACES, WIDTH, HEADS = 50257, 1024, 768, 12
BATCH, LENGTH = 8, 512


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.split, self.join = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU("tanh"), nn.Linear(4 * WIDTH, WIDTH)
        )
        self.register_buffer("past", torch.zeros(2, 1, HEADS, PLACES, WIDTH // HEADS))

    def forward(self, x: torch.Tensor, places: torch.Tensor, mask: Any) -> torch.Tensor:
        q, k, v = self.split(self.norms[0](x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        if mask is not None:
            k, v = self.past.index_copy_(3, places, torch.stack((k, v)))
        y = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
        x = x + self.join(y.transpose(1, 2).flatten(2))
        return x + self.mlp(self.norms[1](x))


class GPT2(nn.Module):
    """GPT-2's smallest size, if it has 12 layers. With a mask, it keeps its keys and values."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(PLACES, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(layers))
        self.norm = nn.LayerNorm(WIDTH)
        nn.init.normal_(self.words.weight, std=0.02)

    def forward(self, words: torch.Tensor, places: torch.Tensor, mask: Any = None) -> torch.Tensor:
        x = self.words(words) + self.places(places)
        for block in self.blocks:
            x = block(x, places, mask)
        return functional.linear(self.norm(x), self.words.weight)


def train(wrap: Callable[[Any], Any], layers: int) -> Step:
    model = GPT2(layers).bfloat16()
    optimizer = torch.optim.AdamW(model.parameters(), capturable=True)
    words, places = torch.randint(WORDS, (BATCH, LENGTH + 1)), torch.arange(LENGTH)
    forward = wrap(model)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        logits = forward(words[:, :-1], places).flatten(0, 1)
        loss = functional.cross_entropy(logits.float(), words[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def decode(wrap: Callable[[Any], Any], layers: int) -> Step:
    forward = wrap(GPT2(layers).bfloat16())
    word, place = torch.zeros(1, 1, dtype=torch.long), torch.zeros(1, dtype=torch.long)
    places = torch.arange(PLACES).view(1, -1)

    @torch.no_grad()
    def step() -> torch.Tensor:
        logits = forward(word, place, places <= place)
        word.copy_(logits.argmax(-1))
        place.add_(1).remainder_(PLACES)
        return logits

    return step


def resnet(wrap: Callable[[Any], Any], layers: int) -> Step:
    from torchvision.models.resnet import BasicBlock, ResNet

    forward = wrap(ResNet(BasicBlock, [max(layers // 6, 1)] * 4).half().eval())
    pictures = torch.randn(16, 3, 224, 224).half()
    return torch.no_grad()(lambda: forward(pictures))


def in_graph(step: Step) -> Step:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        result = step()

    # The graph has only the addresses of the step's tensors, so the step must live on.
    def replay(_step: Step = step) -> torch.Tensor:
        graph.replay()
        return result

    return replay


def build(name: str, layers: int = 12) -> Step:
    """The name is train, decode or resnet, then -eager, -compiled or -graph."""
    model, how = name.split("-")
    # Inductor would time several launch shapes, and may choose another in each run.
    options: dict[str, Any] = {"deterministic": True, "triton.autotune_pointwise": False}
    torch.manual_seed(1)
    with torch.device("cuda"):
        step = {"train": train, "decode": decode, "resnet": resnet}[model](
            lambda module: torch.compile(module, options=options) if how == "compiled" else module,
            layers,
        )
    return in_graph(step) if how == "graph" else step
