"""Convert the state dict of a Hugging Face DETR to MMDetection's keys."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

_CLASSIFIER = 'class_labels_classifier'
# Facebook's DETR has a row for each of COCO's ids, and one for "no object". These ids are unused.
_UNUSED_COCO_IDS = {0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83}
_RENAMES = [
    (r'^model\.', ''),
    (r'^backbone\.conv_encoder\.model', 'backbone'),
    (r'^input_projection', 'neck.convs.0.conv'),
    (r'^query_position_embeddings', 'query_embedding'),
    (r'^decoder\.layernorm', 'decoder.post_norm'),
    (r'self_attn_layer_norm', 'norms.0'),
    (r'encoder_attn_layer_norm', 'norms.1'),
    (r'^(encoder.*)final_layer_norm', r'\1norms.1'),
    (r'^(decoder.*)final_layer_norm', r'\1norms.2'),
    (r'\.self_attn\.', '.self_attn.attn.'),
    (r'\.encoder_attn\.', '.cross_attn.attn.'),
    (r'\.fc1', '.ffn.layers.0.0'),
    (r'\.fc2', '.ffn.layers.1'),
    (r'^bbox_predictor\.layers\.0', 'bbox_head.reg_ffn.layers.0.0'),
    (r'^bbox_predictor\.layers\.1', 'bbox_head.reg_ffn.layers.1'),
    (r'^bbox_predictor\.layers\.2', 'bbox_head.fc_reg'),
    (_CLASSIFIER, 'bbox_head.fc_cls'),
]


def is_hub_detr(tensors: Mapping[str, Tensor]) -> bool:
    """Return whether `tensors` has the keys of Transformers' `DetrForObjectDetection`."""
    return f'{_CLASSIFIER}.weight' in tensors


def convert_hub_detr(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return `tensors` under MMDetection's keys, with COCO's 80 class rows and the background."""
    renamed = {}
    for name, tensor in tensors.items():
        if name.startswith(_CLASSIFIER) and len(tensor) == 92:
            tensor = tensor[[row for row in range(92) if row not in _UNUSED_COCO_IDS]]
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor
    # PyTorch's attention keeps its three input projections in one tensor.
    for name in [name for name in renamed if '.q_proj.' in name]:
        parts = [renamed.pop(name.replace('.q_proj.', f'.{part}_proj.')) for part in 'qkv']
        renamed[name.replace('.q_proj.', '.in_proj_')] = torch.cat(parts)
    return renamed
