"""Where a pipeline's alerts go."""

from tidegate.spec.base import Model
from tidegate.spec.units import Names


class Alerts(Model):
    email: Names = ()
    """Who is written to."""
    on_success: bool = False
    """Also announce each load."""
