"""HIP's functions, by family. Importing this package declares them all."""

from gcnsim.programs.hip.calls import (
    allocation,
    capture,
    compilation,
    devices,
    events,
    graph_nodes,
    graph_structure,
    launches,
    modules,
    pointers,
    pools,
    streams,
    transfers,
)
