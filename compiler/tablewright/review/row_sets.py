from tablewright.data.objectives import has_known_loss as has_own_loss
from tablewright.data.objectives import objective_of

__all__ = ["has_own_loss", "objective_of"]
