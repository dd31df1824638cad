"""The U-Net's training loop: a fixed number of steps, repeatable and resumable."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from vfml.device import torch_device
from vfml.models.glottis_net import CELL_PX, GlottisNet, has_bfloat16, single_threaded_workers, threads_on
from vfml.models.unet import UNet
from vfml.progress import say, track
from vfml.segmentation.augmentation import CropSampler
from vfml.segmentation.frames import Frame
from vfml.store.files import atomic

# Each step's batch is cut into this many parts, each computed on one thread and summed in order.
# Torch's own threading would make the weights depend on the number of cores.
SHARDS = 2
# (crops, height, width) of one shard, in turn. Small crops teach the edge cheaply; large ones
# teach the network to pass over the other dark places in a frame.
CROPS = ((8, 128, 96), (8, 128, 96), (4, 256, 160))
CHECKPOINT_STEPS = 100
_WARM_UP_STEPS, _DECAY_SHARE = 30, 0.7  # the rate rises over these steps, and falls to 0 over this last share of all
_MOST_GRADIENT_NORM = 2.0


def segmentation_loss(pixels: Tensor, cells: Tensor, target: Tensor) -> Tensor:
    """Cross-entropy plus each crop's soft IoU, which makes a small glottis count like a large.

    `pixels` and `cells` are the network's logits, and `target` is (crops, 1, height, width) from 0 to 1.
    The weights of the terms are our own choice.
    """
    probability, crop_axes = pixels.sigmoid(), (1, 2, 3)
    shared = (probability * target).sum(crop_axes)
    union = (probability + target).sum(crop_axes) - shared
    iou = (shared + 4) / (union + 4)  # four pixels more on each side, so that an empty crop can score 1
    touched = (F.avg_pool2d(target, CELL_PX) * 32).clamp(max=1)  # two of a cell's 64 pixels count in full
    cross_entropy = F.binary_cross_entropy_with_logits
    return (1 - iou).mean() + 5 * cross_entropy(pixels, target) + cross_entropy(cells, touched)


class Muon(torch.optim.Optimizer):
    """Momentum with each layer's update orthogonalised (Jordan et al. 2024).

    `torch.optim.Muon` takes no convolution kernels, and needs bfloat16.
    `experiments/benchmarks/optimisers.py` compares this with AdamW.
    """

    def __init__(self, kernels: Sequence[Tensor], weight_decay: float) -> None:
        super().__init__([{"params": kernels}], {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Move each kernel by its gradient."""
        (group,) = self.param_groups
        for kernel in group["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            momentum.lerp_(kernel.grad, 0.1)
            update = kernel.grad.lerp(momentum, 0.9).flatten(1)  # Nesterov's look-ahead, as (outputs, inputs x taps)
            update /= update.norm() + 1e-12
            for _ in range(4):  # Newton-Schulz steps push every singular value toward 1; the coefficients are Jordan's
                gram = update @ update.T
                polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
                update = torch.addmm(update, polynomial, update, beta=3.4445)
            kernel.mul_(1 - group["lr"] * group["weight_decay"])
            # Scaled to the size of a typical Adam step, so that one rate serves both optimisers.
            kernel.sub_(update.view(kernel.shape), alpha=group["lr"] * 0.2 * update.shape[1] ** 0.5)


def train(
    frames: Sequence[Frame], model: UNet, *, seed: int = 0, jobs: int = 1, checkpoint: Path | None = None
) -> tuple[GlottisNet, list[float]]:
    """Train a network; returns it with each step's loss.

    If `checkpoint` exists, training continues from it and ends with the same weights as an
    unbroken run: every crop is drawn from the seed and the number of its step.
    """
    device, steps = torch_device(prefer_gpu=True), model.steps_for(len(frames))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        net = GlottisNet(model.widths)
    net.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    weights = list(net.parameters())
    # The twins share the weights but keep their own batch-norm statistics, which threads write.
    twins = torch.nn.ModuleList([net, *(copy.deepcopy(net, {id(w): w for w in weights}) for _ in range(SHARDS - 1))])
    # Muon takes the hidden kernels. The first and last have too few channels on one side to be orthogonalised.
    hidden = [weight for weight in weights if weight.ndim == 4 and min(weight.shape[:2]) > 4]
    others = [weight for weight in weights if not any(weight is kernel for kernel in hidden)]
    optimisers = [Muon(hidden, model.weight_decay), torch.optim.Adam(others, betas=(0.9, 0.99), foreach=True)]
    losses: list[float] = []
    if checkpoint is not None and checkpoint.exists():
        state = torch.load(checkpoint, map_location=device, weights_only=True)
        twins.load_state_dict(state["twins"])
        for optimiser, saved in zip(optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        losses = state["losses"]
        say(f"Resuming from step {len(losses)} of {steps}")
    sampler = CropSampler(frames)

    def gradients(step: int, shard: int) -> tuple[float, tuple[Tensor, ...]]:
        rng = np.random.default_rng([seed, step, shard])
        crops = sampler.batch(*CROPS[(step + shard) % len(CROPS)], rng)
        inputs, target = (torch.from_numpy(array).to(device) for array in crops)
        with torch.autocast(device.type, torch.bfloat16) if has_bfloat16(device) else nullcontext():
            pixels, cells = twins[shard](inputs.to(memory_format=torch.channels_last))
        loss = segmentation_loss(pixels.float(), cells.float(), target)
        return loss.item(), torch.autograd.grad(loss, weights)

    with single_threaded_workers(threads_on(device, min(jobs, SHARDS))) as pool:
        for step in track(range(len(losses), steps), "Training the U-Net", steps - len(losses)):
            shard_losses, shard_gradients = zip(*pool.map(partial(gradients, step), range(SHARDS)), strict=True)
            for weight, *shares in zip(weights, *shard_gradients, strict=True):
                weight.grad = sum(shares[1:], shares[0])
            torch.nn.utils.clip_grad_norm_(weights, _MOST_GRADIENT_NORM)
            schedule = min((step + 1) / _WARM_UP_STEPS, 1.0, (1 - step / steps) / _DECAY_SHARE)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = model.learning_rate * schedule
                optimiser.step()
            losses.append(float(np.mean(shard_losses)))
            if checkpoint is not None and (len(losses) % CHECKPOINT_STEPS == 0 or step + 1 == steps):
                saved = [optimiser.state_dict() for optimiser in optimisers]
                with atomic(checkpoint) as draft:
                    torch.save({"twins": twins.state_dict(), "optimisers": saved, "losses": losses}, draft)
    return net.cpu().eval(), losses
