"""These are DETR's post-norm layers, under the parameter names of the EoRaS and AISFormer checkpoints.

N is sequences, Q and K their query and key tokens, and D the width. Positions broadcast against their tokens,
and are added to queries and keys but never to values.
"""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Memory(NamedTuple):
    """Holds the tokens projected for one attention module, each (N, heads, K, D / heads)."""

    keys: Tensor
    values: Tensor


class Attention(nn.Module):
    """Splits `nn.MultiheadAttention` in two steps, so that its weights can be read beside the fused path."""

    def __init__(self, dim: int, heads: int, dropout: float = 0.0, fused: bool = True) -> None:
        super().__init__()
        if dim % heads:
            raise ValueError(f"a width of {dim} can't be split into {heads} heads")
        self.heads, self.dropout, self.fused = heads, dropout, fused
        self.in_proj_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(3 * dim, dim)))
        self.in_proj_bias = nn.Parameter(torch.zeros(3 * dim))
        self.out_proj = nn.Linear(dim, dim)
        nn.init.zeros_(self.out_proj.bias)

    def _project(self, tokens: Tensor, part: int) -> Tensor:
        rows = slice(part * tokens.shape[-1], (part + 1) * tokens.shape[-1])
        projected = F.linear(tokens, self.in_proj_weight[rows], self.in_proj_bias[rows])
        return projected.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def remember(self, tokens: Tensor, positions: Tensor) -> Memory:
        return Memory(self._project(tokens + positions, 1), self._project(tokens, 2))

    def weights(self, queries: Tensor, memory: Memory) -> Tensor:
        """Return probabilities (N, heads, Q, K) for queries (N, Q, D) that include their positions."""
        queries = self._project(queries, 0)
        return ((queries * queries.shape[-1] ** -0.5) @ memory.keys.mT).softmax(-1)

    def forward(self, queries: Tensor, memory: Memory) -> Tensor:
        dropout = self.dropout if self.training else 0.0
        if self.fused and len(queries):  # CUDA's fused kernels refuse an empty batch
            mixed = F.scaled_dot_product_attention(self._project(queries, 0), *memory, dropout_p=dropout)
        else:
            mixed = F.dropout(self.weights(queries, memory), dropout) @ memory.values
        return self.out_proj(mixed.transpose(1, 2).flatten(2))


class _Layer(nn.Module):
    def __init__(
        self, dim: int, heads: int, hidden: int = 2048, dropout: float = 0.1, fused: bool = True
    ) -> None:
        super().__init__()
        self.self_attn = Attention(dim, heads, dropout, fused)
        self.linear1, self.linear2 = nn.Linear(dim, hidden), nn.Linear(hidden, dim)
        self.norm1, self.norm2 = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.dropout = nn.Dropout(dropout)

    def attend_to_self(self, tokens: Tensor, positions: Tensor) -> Tensor:
        update = self.self_attn(tokens + positions, self.self_attn.remember(tokens, positions))
        return self.norm1(tokens + self.dropout(update))

    def _feed_forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.dropout(self.linear2(self.dropout(F.relu(self.linear1(tokens)))))


class EncoderLayer(_Layer):
    """Applies self-attention, then a feed-forward network."""

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Map (N, Q, D) to (N, Q, D)."""
        return self.norm2(self._feed_forward(self.attend_to_self(tokens, positions)))


class DecoderLayer(_Layer):
    """Applies self-attention, cross-attention to a memory, then a feed-forward network."""

    def __init__(
        self, dim: int, heads: int, hidden: int = 2048, dropout: float = 0.1, fused: bool = True
    ) -> None:
        super().__init__(dim, heads, hidden, dropout, fused)
        self.multihead_attn = Attention(dim, heads, dropout, fused)
        self.norm3 = nn.LayerNorm(dim)

    def forward(self, tokens: Tensor, positions: Tensor, memory: Tensor, memory_positions: Tensor) -> Tensor:
        """Tokens (N, Q, D) read a memory (N, K, D); returns (N, Q, D)."""
        remembered = self.multihead_attn.remember(memory, memory_positions)
        tokens = self.attend_to_self(tokens, positions)
        tokens = self.norm2(tokens + self.dropout(self.multihead_attn(tokens + positions, remembered)))
        return self.norm3(self._feed_forward(tokens))

    def cross_attention(
        self, tokens: Tensor, positions: Tensor, memory: Tensor, memory_positions: Tensor
    ) -> Tensor:
        """Return where `forward` looks, as probabilities (N, Q, K), averaged over heads."""
        remembered = self.multihead_attn.remember(memory, memory_positions)
        queries = self.attend_to_self(tokens, positions) + positions
        return self.multihead_attn.weights(queries, remembered).mean(1)


class Stack(nn.Module):
    """Runs layers of one kind in sequence, and takes the same arguments as they do."""

    def __init__(self, layers: Iterable[EncoderLayer | DecoderLayer]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, tokens: Tensor, *context: Tensor) -> Tensor:
        for layer in self.layers:
            tokens = layer(tokens, *context)
        return tokens
