"""The shipped network, and the larger teacher that it is distilled from."""

from pathlib import Path

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDE = 8
LUMA_MEAN, LUMA_STD = 0.45, 0.225
TEACHER_CHANNELS = 384
FUSED_CHANNELS = 96


def create_convolution(
    input_channels: int, output_channels: int, kernel_size: int, groups: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(
            input_channels,
            output_channels,
            kernel_size,
            padding=kernel_size // 2,
            groups=groups,
            bias=False,
        ),
        nn.BatchNorm2d(output_channels),
        nn.ReLU(inplace=True),
    )


def create_separable_convolution(input_channels: int, output_channels: int) -> nn.Sequential:
    return nn.Sequential(
        create_convolution(input_channels, input_channels, 3, groups=input_channels),
        create_convolution(input_channels, output_channels, 1),
    )


def upsample_twice(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


class OutputHead(nn.Module):
    """Maps features to people per cell (channel 0) and log body width in pixels (channel 1)."""

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        self.density = nn.Conv2d(channel_count, 1, 1)
        self.size = nn.Conv2d(channel_count, 1, 1)
        for layer, bias in ((self.density, -3.5), (self.size, 2.7)):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.constant_(layer.bias, bias)

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            features = features.float()
            return torch.cat([functional.softplus(self.density(features)), self.size(features)], 1)


class CountingNetwork(nn.Module):
    """MobileNetV3-Large to its second block at stride 32, with a feature pyramid to stride 8."""

    def __init__(self, backbone_weights: Path | None = None) -> None:
        super().__init__()
        backbone = timm.create_model(
            "mobilenetv3_large_100",
            pretrained=backbone_weights is not None,
            pretrained_cfg_overlay={"file": str(backbone_weights)},
            in_chans=1,
        )
        stages = backbone.blocks
        self.encoder_8 = nn.Sequential(backbone.conv_stem, backbone.bn1, *stages[:3])
        self.encoder_16 = nn.Sequential(*stages[3:5])
        self.encoder_32 = stages[5][:2]
        self.lateral_32 = create_convolution(160, FUSED_CHANNELS, 1)
        self.lateral_16 = create_convolution(112, FUSED_CHANNELS, 1)
        self.decoder_16 = create_separable_convolution(FUSED_CHANNELS, FUSED_CHANNELS)
        self.reduction_16 = create_convolution(FUSED_CHANNELS, 64, 1)
        self.lateral_8 = create_convolution(40, 64, 1)
        self.decoder_8 = nn.Sequential(
            create_separable_convolution(64, 64), create_separable_convolution(64, 48)
        )
        self.head = OutputHead(48)

    @torch.no_grad()
    def remove_gates(self, luma: Tensor) -> None:
        """Replace each squeeze-and-excitation gate with its mean over the crops `luma`.

        A gate averages over the whole input, so a count in one corner would depend on the image's
        size and on everything else in it.
        """
        blocks = [block for block in self.modules() if hasattr(getattr(block, "se", None), "gate")]
        means = {}
        for block in blocks:
            block.se.gate.register_forward_hook(
                lambda gate, _, values: means.update({gate: values.mean(0)})
            )
        self.eval()(luma)
        for block in blocks:
            block.conv_pwl.weight *= means[block.se.gate]
            block.se = nn.Identity()

    def compute_features(self, luma: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output maps and the stride-16 features used for distillation."""
        features_8 = self.encoder_8((luma - LUMA_MEAN) * (1 / LUMA_STD))
        features_16 = self.encoder_16(features_8)
        context = upsample_twice(self.lateral_32(self.encoder_32(features_16)))
        fused = self.decoder_16(self.lateral_16(features_16) + context)
        merged = self.lateral_8(features_8) + upsample_twice(self.reduction_16(fused))
        return self.head(self.decoder_8(merged)), fused

    def forward(self, luma: Tensor) -> Tensor:
        return self.compute_features(luma)[0]


class TeacherNetwork(nn.Module):
    """DINOv2-small on input enlarged by 14/8, so that one patch covers one output cell."""

    def __init__(self, backbone_directory: Path) -> None:
        from transformers import Dinov2Model  # Slow to import, and unused by the export.

        super().__init__()
        self.backbone = Dinov2Model.from_pretrained(backbone_directory)
        self.decoder = nn.Sequential(
            create_convolution(2 * TEACHER_CHANNELS, 256, 1),
            create_convolution(256, 128, 3),
            create_convolution(128, 64, 3),
        )
        self.head = OutputHead(64)

    def compute_features(self, luma: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output maps and the last layer's patch tokens, both at stride 8."""
        rows, columns = luma.shape[2] // STRIDE, luma.shape[3] // STRIDE
        enlarged = functional.interpolate(luma, (14 * rows, 14 * columns), mode="bicubic")
        pixels = ((enlarged - LUMA_MEAN) / LUMA_STD).expand(-1, 3, -1, -1)
        output = self.backbone(pixels, output_hidden_states=True)
        middle = functional.layer_norm(output.hidden_states[6], (TEACHER_CHANNELS,))
        tokens = torch.cat([output.last_hidden_state, middle], 2)[:, 1:]
        features = tokens.unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
        return self.head(self.decoder(features)), features[:, :TEACHER_CHANNELS]

    def forward(self, luma: Tensor) -> Tensor:
        return self.compute_features(luma)[0]
