"""MFMA: D = A * B + C, on blocks of square matrices that are spread over the lanes.

`plans` says where each element is, and `factors` unpacks A and B. `products` and `aligned` sum
their products, a tile at a time, as each generation's matrix unit does. EXEC is ignored.
"""
