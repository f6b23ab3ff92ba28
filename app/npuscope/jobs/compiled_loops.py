"""Importing this gets the machine code of every loop, from the cache or else from the compiler."""

from importlib import import_module

from npuscope.runtime.compiled import LOOPS

for module in ("npuscope.importer.stages", "npuscope.step_time.loops"):
    import_module(module)

CODE = [loop.code for loop in LOOPS]
