"""The loss and a training loop that is bounded by wall-clock time."""

import os
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from training.dataset import CropStream
from training.model import FUSED_CHANNELS, TEACHER_CHANNELS, CountingNetwork, TeacherNetwork

CROP_AXES = (1, 2, 3)
SIZE_LOSS_WEIGHT = 4.0
FEATURE_LOSS_WEIGHT = 3.0
WARMUP_FRACTION, DECAY_FRACTION = 0.02, 0.7
LOG_INTERVAL_S = 20
DECODER_STATISTICS_STEP_COUNT = 300
AVERAGE_DECAY = 0.998


def sum_windows(maps: Tensor, side: int, stride: int) -> Tensor:
    """Sum over overlapping windows, scaled so that the total is about preserved."""
    return functional.avg_pool2d(maps, side, stride, side // 2) * stride**2


def compute_poisson_deviance(predicted: Tensor, expected: Tensor) -> Tensor:
    """Return half the deviance of each crop, over windows of 2 by 2 cells."""
    rates, counts = sum_windows(predicted, 2, 1) + 1e-6, sum_windows(expected, 2, 1)
    return (rates - counts + torch.xlogy(counts, (counts + 1e-9) / rates)).sum(CROP_AXES)


def compute_density_loss(predicted: Tensor, expected: Tensor) -> Tensor:
    """Poisson deviance for localization, plus L1 on counts in windows of increasing size."""
    loss, errors = 0.5 * compute_poisson_deviance(predicted, expected), predicted - expected
    for side, stride in ((3, 1), (6, 2), (12, 4)):
        loss = loss + 0.4 * sum_windows(errors, side, stride).abs().sum(CROP_AXES)
    loss = loss + 0.6 * errors.sum(CROP_AXES).abs()
    # Without this normalization, packed crops would outweigh sparse and empty ones.
    return (loss / (expected.sum(CROP_AXES) + 4).sqrt()).mean()


def compute_size_loss(predicted: Tensor, targets: Tensor) -> Tensor:
    weighted, weights = sum_windows(targets[:, 1:], 3, 1).split(1, dim=1)
    errors = (predicted * weights - weighted).abs().sum(CROP_AXES)
    return (errors / (weights.sum(CROP_AXES) + 2)).mean()


def compute_supervised_loss(maps: Tensor, targets: Tensor) -> Tensor:
    density_loss = compute_density_loss(maps[:, :1], targets[:, :1])
    return density_loss + SIZE_LOSS_WEIGHT * compute_size_loss(maps[:, 1:], targets)


def compute_localization_loss(maps: Tensor, targets: Tensor) -> Tensor:
    """Like `compute_supervised_loss`, with less weight on totals, which small batches need."""
    predicted, expected = maps[:, :1], targets[:, :1]
    loss, errors = compute_poisson_deviance(predicted, expected), predicted - expected
    loss = loss + 0.25 * sum_windows(errors, 6, 2).abs().sum(CROP_AXES)
    loss = loss + 0.1 * errors.sum(CROP_AXES).abs()
    density_loss = (loss / (expected.sum(CROP_AXES) + 1) ** 0.5).mean()
    return density_loss + 3 * compute_size_loss(maps[:, 1:], targets)


def run_optimizer(
    optimizer: torch.optim.Optimizer,
    compute_loss: Callable[[Tensor, Tensor], Tensor],
    stream: CropStream,
    duration_s: float,
) -> None:
    """Train for `duration_s` after the first step, with warm-up and a linear decay."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    device = parameters[0].device
    loader = torch.utils.data.DataLoader(
        stream,
        batch_size=None,
        num_workers=max(len(os.sched_getaffinity(0)) - 2, 0),
        pin_memory=device.type == "cuda",
    )
    start_s, elapsed_s, next_log_s, wait_s, losses = None, 0.0, 0.0, 0.0, []
    step_end_s = time.monotonic()
    for step, (images, targets) in enumerate(loader):
        wait_s += time.monotonic() - step_end_s
        progress = elapsed_s / duration_s
        factor = min(progress / WARMUP_FRACTION, 1) * min(max(1 - progress, 0) / DECAY_FRACTION, 1)
        for group, peak_rate in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = peak_rate * factor
        luma = images.to(device, non_blocking=True) / 255
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            loss = compute_loss(luma, targets.to(device, non_blocking=True))
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 5.0)
        optimizer.step()
        losses.append(loss.detach())
        step_end_s = time.monotonic()
        start_s = start_s or step_end_s
        elapsed_s = step_end_s - start_s
        if elapsed_s >= min(next_log_s, duration_s):
            mean_loss = torch.stack(losses).mean().item()
            print(f"{elapsed_s:.0f} s, step {step}: loss {mean_loss:.3f}, data wait {wait_s:.0f} s")
            next_log_s, losses = next_log_s + LOG_INTERVAL_S, []
        if elapsed_s >= duration_s:
            return


def train_teacher(teacher: TeacherNetwork, stream: CropStream, duration_s: float) -> None:
    layers = teacher.backbone.encoder.layer
    teacher.backbone.embeddings.requires_grad_(False)
    # Low rates in the early layers preserve the pretrained features, which generalize best.
    groups = [
        {"params": layer.parameters(), "lr": 8e-5 * 0.85 ** (len(layers) - 1 - index)}
        for index, layer in enumerate(layers)
    ]
    groups.append({"params": [*teacher.decoder.parameters(), *teacher.head.parameters()]})
    optimizer = torch.optim.AdamW(groups, lr=1e-3, weight_decay=0.02, fused=True)
    teacher.train()
    run_optimizer(
        optimizer,
        lambda luma, targets: compute_supervised_loss(teacher(luma), targets),
        stream,
        duration_s,
    )
    teacher.eval()


def distill_network(
    network: CountingNetwork,
    teacher: TeacherNetwork,
    stream: CropStream,
    duration_s: float,
) -> None:
    """Train on the labels and, for a quarter of each batch, on the features of `teacher`."""
    device = next(network.parameters()).device
    projection = nn.Sequential(
        nn.Conv2d(FUSED_CHANNELS, TEACHER_CHANNELS, 1),
        nn.GELU(),
        nn.Conv2d(TEACHER_CHANNELS, TEACHER_CHANNELS, 1),
    ).to(device)

    def compute_loss(luma: Tensor, targets: Tensor) -> Tensor:
        maps, features = network.compute_features(luma)
        crop_count = max(len(luma) // 4, 1)
        with torch.no_grad():
            tokens = teacher.compute_features(luma[:crop_count])[1]
            expected = functional.avg_pool2d(tokens, 2)
            expected = expected - expected.mean((0, 2, 3), keepdim=True)
        similarity = functional.cosine_similarity(projection(features[:crop_count]), expected)
        feature_loss = 1 - similarity.mean()
        return compute_supervised_loss(maps, targets) + FEATURE_LOSS_WEIGHT * feature_loss

    parameters = [*network.parameters(), *projection.parameters()]
    groups = [
        {"params": [parameter for parameter in parameters if parameter.ndim > 1]},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=1.5e-3, weight_decay=0.05, fused=True)
    network.train()
    run_optimizer(optimizer, compute_loss, stream, duration_s)
    network.eval()


def fine_tune_network(network: CountingNetwork, stream: CropStream, duration_s: float) -> None:
    """Train on small batches, which a CPU can afford, without losing the pretrained features.

    The backbone has a low learning rate, frozen batch statistics, and frozen layers to stride 4.
    The decoder's batch statistics are frozen after `DECODER_STATISTICS_STEP_COUNT` steps.
    `network` ends with an exponential moving average of its parameters.
    """
    encoder = nn.ModuleList([network.encoder_8, network.encoder_16, network.encoder_32])
    decoder = nn.ModuleList(module for module in network.children() if module not in [*encoder])
    encoder.eval()
    network.encoder_8[:4].requires_grad_(False)
    batch_norm = network.lateral_8[1]

    def compute_loss(luma: Tensor, targets: Tensor) -> Tensor:
        decoder.train(batch_norm.num_batches_tracked.item() < DECODER_STATISTICS_STEP_COUNT)
        return compute_localization_loss(network(luma), targets)

    groups = [
        {"params": [p for p in encoder.parameters() if p.requires_grad], "lr": 3e-4},
        {"params": decoder.parameters(), "lr": 1e-3},
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(AVERAGE_DECAY))
    optimizer.register_step_post_hook(lambda *_: average.update_parameters(network))
    run_optimizer(optimizer, compute_loss, stream, duration_s)
    network.load_state_dict(average.module.state_dict())
