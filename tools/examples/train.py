# SPDX-License-Identifier: MIT
"""Trains a small transformer for 20 steps in stock PyTorch. It knows nothing of gpumap."""

import torch  # type: ignore

nvtx = torch.cuda.nvtx
torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 2).cuda()
data = torch.randn(16, 256, 512, device="cuda")

for _ in range(20):
    model.zero_grad()
    with nvtx.range("forward"):
        loss = torch.nn.functional.mse_loss(model(data), data.flip(2))
    # Another thread launches these kernels, and only a range with a start and an end covers that.
    backward = nvtx.range_start("backward")
    loss.backward()
    nvtx.range_end(backward)
    with nvtx.range("update"), torch.no_grad():
        for weights in model.parameters():
            weights -= 0.1 * weights.grad
print(f"loss {loss.item():.4f}")
