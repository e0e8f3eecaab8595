"""The shape of a compute unit, in every processor whose code can run."""

LANES = 64  # of a wave
SIMDS = 4
WAVES_PER_SIMD = 10
LDS_SIZE = 65536
LDS_GRANULE = 512  # a workgroup gets a multiple of this
