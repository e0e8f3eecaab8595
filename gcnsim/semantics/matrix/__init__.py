"""MFMA: D = A * B + C, on blocks of square matrices that are spread over the lanes.

`plans` says where each element is, `factors` unpacks A and B, and `products` sums their products as
each generation's matrix unit does. EXEC is ignored.
"""
