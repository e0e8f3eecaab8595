"""The shape of a compute unit, in every processor whose code can run."""

LANES = 64  # of a wave
SIMDS = 4
WAVES_PER_SIMD = 10
LDS_SIZE = 65536
LDS_GRANULE = 512  # a workgroup gets a multiple of this
SGPR_GRANULE, VGPR_GRANULE = 16, 4  # and a wave a multiple of these
HIGHEST_SGPR_TOP = 108  # a larger grant counts as this
# How far below the top of the SGPR grant each special register begins.
BELOW_TOP = {"vcc": 2, "xnack_mask": 4, "flat_scratch": 6}
