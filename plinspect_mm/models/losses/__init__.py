"""Loss functions."""

from plinspect_mm.models.losses.dice_loss import compute_dice_loss

__all__ = ['compute_dice_loss']
