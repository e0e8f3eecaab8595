"""The values that the prologue captures for inserted code, and their places in the frame."""

from gcnsim.analysis.registers import sgpr, vgpr

# Captured scalars share one 64-lane row of the frame. The calling convention passes these to a
# function in SGPRs, and each dword has the lane of its SGPR's number.
PASSED = {
    "private_segment_buffer": sgpr(0, 4),
    "dispatch_ptr": sgpr(4, 2),
    "queue_ptr": sgpr(6, 2),
    "hidden_arguments": sgpr(8, 2),
    "dispatch_id": sgpr(10, 2),
    "workgroup_id_x": sgpr(12),
    "workgroup_id_y": sgpr(13),
    "workgroup_id_z": sgpr(14),
}
LANES_OF = {
    **{name: range(each.index, each.index + each.count) for name, each in PASSED.items()},
    "kernarg_segment_ptr": range(16, 18),
    "flat_scratch_init": range(18, 20),
}

# Work-item ids share another row, packed as the convention passes them.
WORKITEM_IDS = ("workitem_id_x", "workitem_id_y", "workitem_id_z")
WORKITEM_ID_BITS = 10
PACKED_IDS, STACK_POINTER, FRAME_POINTER = vgpr(31), sgpr(32), sgpr(33)
