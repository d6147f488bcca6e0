"""The decorators of every compiled function, with a cache that cannot go stale or block a fit.

They come from `internals` beside a version of Numba that it is known to suit, and otherwise from
`public`, which says what each does. To admit a new version, add it here and run all the tests.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import numba

from besovnet._compile import public as way

_KNOWN_VERSIONS = tuple(f"0.{minor}." for minor in range(61, 69))

if not TYPE_CHECKING and numba.__version__.startswith(_KNOWN_VERSIONS) and not way.IS_INTERPRETED:
    with suppress(ImportError, AttributeError):  # a patched release has moved a private name
        from besovnet._compile import internals as way

compiled = way.compiled
vectorised = way.vectorised
entry_point = way.entry_point
is_ready = way.is_ready
call_directly = way.call_directly
address_of = way.address_of
generator_at = way.generator_at
