"""Rewrite AMD GPU code objects so that their kernels report on themselves."""

from instrument import interface
from instrument.api import TOOLS, apply, footprints, report
from instrument.campaign import run_campaign
from instrument.interface import *  # noqa: F403

__all__ = ["TOOLS", "apply", "footprints", "report", "run_campaign"]
__all__ += interface.__all__
