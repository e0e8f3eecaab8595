"""Simulate AMD GPU machine code, for gfx908 (MI100) and its relatives, on the CPU."""

from gcnsim.api.module import Kernel, Module, load
from gcnsim.campaign import run_campaign
from gcnsim.compare import Divergence, Verdict, compare
from gcnsim.debug import debug, run_assembly, trace
from gcnsim.device.memory.address_space import address_of, pin
from gcnsim.device.run import CheckError, Finding, Run
from gcnsim.errors import CodeObjectError, Error, KernelFault, LaunchError
from gcnsim.lint import LintReport, lint
from gcnsim.profile import Profile, ProfilePair, profile, profile_pair
from gcnsim.programs.triton.installation import triton_driver
from gcnsim.timing import Machine, Timing

__all__ = [
    "CheckError",
    "CodeObjectError",
    "Divergence",
    "Error",
    "Finding",
    "Kernel",
    "KernelFault",
    "LaunchError",
    "LintReport",
    "Machine",
    "Module",
    "Profile",
    "ProfilePair",
    "Run",
    "Timing",
    "Verdict",
    "address_of",
    "compare",
    "debug",
    "lint",
    "load",
    "pin",
    "profile",
    "profile_pair",
    "run_assembly",
    "run_campaign",
    "trace",
    "triton_driver",
]
