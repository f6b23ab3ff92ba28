"""Importing this links the importer's loops that need no compiler, so that each worker forked afterwards has them."""

from importlib import import_module

from npuscope.runtime.compiled import LOOPS

import_module("npuscope.importer.stages")
for loop in LOOPS:
    if loop.cached_code():
        loop.linked()
