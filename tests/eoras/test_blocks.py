"""The shared transformer layers and crop encoder, against PyTorch's and torchvision's own."""

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.testing import assert_close
from torchvision.models.resnet import Bottleneck, ResNet

from amodalbench.errors import BadInput
from amodalbench.nn.fpn import CropEncoder
from amodalbench.nn.transformer import DecoderLayer, EncoderLayer
from amodalbench.settings import Backbone


@pytest.mark.parametrize("fused", [True, False])
def test_without_positions_the_layers_are_pytorchs(fused):
    tokens, memory, nowhere = torch.randn(2, 3, 8), torch.randn(2, 5, 8), torch.zeros(())
    encoder, decoder = EncoderLayer(8, 2, 16, 0.0, fused), DecoderLayer(8, 2, 16, 0.0, fused)
    their_encoder = nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True)
    their_decoder = nn.TransformerDecoderLayer(8, 2, 16, 0.0, batch_first=True)
    encoder.load_state_dict(their_encoder.state_dict())
    decoder.load_state_dict(their_decoder.state_dict())
    assert_close(encoder(tokens, nowhere), their_encoder(tokens))
    assert_close(decoder(tokens, nowhere, memory, nowhere), their_decoder(tokens, memory))
    _, weights = their_decoder.multihead_attn(decoder.attend_to_self(tokens, nowhere), memory, memory)
    assert_close(decoder.cross_attention(tokens, nowhere, memory, nowhere), weights)
    assert decoder(tokens[:0], nowhere, memory[:0], nowhere).shape == (0, 3, 8)


@pytest.mark.parametrize("stages", [2, 3, 4])
def test_features_have_stride_eight(stages):
    encoder = CropEncoder(Backbone(blocks=(1,) * stages, width=4, channels=6, groups=2))
    assert encoder(torch.rand(2, 3, 40, 56)).shape == (2, 6, 5, 7)


@pytest.mark.parametrize("change", [{"blocks": (1,)}, {"blocks": (1,) * 5}, {"groups": 7}])
def test_impossible_backbones_are_refused(change):
    with pytest.raises(BadInput, match=f"backbone.{next(iter(change))}"):
        CropEncoder(Backbone(**change))


def test_a_batch_norm_resnet_initialises_the_encoder(tmp_path):
    resnet, path = ResNet(Bottleneck, [1, 1, 1, 1]), str(tmp_path / "resnet.safetensors")
    nn.init.normal_(resnet.layer2[0].bn3.weight)
    save_file(resnet.state_dict(), path)
    for channels in (3, 4):
        encoder = CropEncoder(Backbone(blocks=(1, 1), pretrained=path), channels)
        encoder.load_pretrained()
        assert torch.equal(encoder.layer2[0].bn3.weight, resnet.layer2[0].bn3.weight)
        assert torch.equal(encoder.conv1.weight[:, :3], resnet.conv1.weight) == (channels == 3)
    with pytest.raises(BadInput, match=r"layer1\.1\.conv1\.weight"):
        CropEncoder(Backbone(blocks=(2, 1), pretrained=path)).load_pretrained()
