"""One block at a time: NumPy in, NumPy out.

Modules named ``*_jit`` import numba, so they are imported only by the call that needs them.
"""
